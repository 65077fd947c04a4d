// Package library holds the filters, tests and global functions of Jinja and of Ansible.
package library

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/suggest"
)

// table gives each function its names, separated by spaces.
type table map[string]*py.Func

// The tables are built on first use, to keep them out of start-up.
var (
	build          sync.Once
	filters, tests table
)

func buildTables() {
	filters = merge(scalarFilters(), numberFilters(), textFilters(), htmlFilters(), regexFilters(), listFilters(), selectFilters(),
		setFilters(), dictFilters(), serialFilters(), hashFilters(), vaultFilters(), pathFilters(), urlFilters(), randomFilters(), timeFilters(),
		from("community.general", generalFilters()), from("ansible.utils ansible.netcommon", addressFilters()))
	tests = merge(valueTests(), resultTests(), regexTests(), setTests(), pathTests(), urlTests(), versionTests(), addressTests())
}

func merge(tables ...table) table {
	all := table{}
	for _, t := range tables {
		for names, f := range t {
			for name := range strings.FieldsSeq(names) {
				all[name] = f
			}
		}
	}
	return all
}

// from gives the functions of collections their full names as well as their short ones.
func from(collections string, functions table) table {
	all := merge(functions)
	for name, f := range merge(functions) {
		for collection := range strings.FieldsSeq(collections) {
			all[collection+"."+name] = f
		}
	}
	return all
}

func tableOf(kind syntax.UseKind) table {
	build.Do(buildTables)
	if kind == syntax.UseTest {
		return tests
	}
	return filters
}

// Names lists the filters or the tests, in order.
func Names(kind syntax.UseKind) []string { return slices.Sorted(maps.Keys(tableOf(kind))) }

// Find returns the filter or test of that name.
func Find(kind syntax.UseKind, name string) (*py.Func, error) {
	short := syntax.ShortName(name)
	if f := tableOf(kind)[short]; f != nil {
		return f, nil
	}
	hint := suggest.Hint(short, Names(kind))
	switch {
	case tests[short] != nil:
		hint = fmt.Sprintf("; it is a test: write `is %s`", short)
	case filters[short] != nil:
		hint = fmt.Sprintf("; it is a filter: write `| %s`", short)
	}
	return nil, fmt.Errorf("unknown %s %q%s", kind, name, hint)
}

// onStr declares a function of the text of any input.
func onStr(signature string, run func(c *py.Call, s string) py.Value) *py.Func {
	return py.Def(signature, func(c *py.Call) py.Value { return run(c, py.Str(c.Self)) })
}

// onText declares a function whose input must be a string.
func onText(signature string, run func(c *py.Call, s string) py.Value) *py.Func {
	return py.Def(signature, func(c *py.Call) py.Value { return run(c, py.Text(c.Self)) })
}

// onItems declares a function of the input's items, which must all be defined.
func onItems(signature string, run func(c *py.Call, items []py.Value) py.Value) *py.Func {
	return py.Def(signature, func(c *py.Call) py.Value {
		items := py.Items(c.Self)
		c.Spend(len(items) / 4)
		return run(c, items)
	})
}

// oneOf returns an argument that must be one of a few words, the first of which is the default.
func oneOf(c *py.Call, name string, choices ...string) string {
	choice := c.Text(name, choices[0])
	if !slices.Contains(choices, choice) {
		py.Fail("%s cannot be %q; it is one of %s", name, choice, strings.Join(choices, ", "))
	}
	return choice
}

// asList returns v if it is a list or tuple.
func asList(v py.Value) (*py.Seq, bool) {
	s, ok := py.Defined(v).(*py.Seq)
	return s, ok
}

func transform(items []py.Value, change func(py.Value) py.Value) []py.Value {
	changed := make([]py.Value, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}
