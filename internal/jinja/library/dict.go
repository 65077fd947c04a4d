package library

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/suggest"
)

func dictFilters() table {
	return table{
		"items":           py.Def("", func(c *py.Call) py.Value { return py.NewList(py.AsDict(c.Self).Pairs()) }),
		"dictsort":        py.Def("case_sensitive? by? reverse?", dictSort),
		"dict2items":      py.Def("key_name? value_name?", dictToItems),
		"items2dict":      py.Def("key_name? value_name?", itemsToDict),
		"extract":         py.Def("container morekeys?", extract),
		"subelements":     py.Def("subelements skip_missing?", subelements),
		"rekey_on_member": py.Def("key duplicates?", rekey),
		"combine": py.Def("* **", func(c *py.Call) py.Value {
			operands := py.NewList(append([]py.Value{c.Self}, c.More.Positional...))
			return combineAll.Apply(c.Runtime, operands, py.Args{Keywords: c.More.Keywords})
		}),
	}
}

func dictSort(c *py.Call) py.Value {
	var position int64
	if oneOf(c, "by", "key", "value") == "value" {
		position = 1
	}
	return py.NewList(py.Sorted(py.AsDict(c.Self).Pairs(), sortKey(c, position, nil), c.Flag("reverse")))
}

func dictToItems(c *py.Call) py.Value {
	var items []py.Value
	dict := py.AsDict(c.Self)
	// A host's variables often hold some that only a play can render, and the next filter drops them.
	lenient := dict.OnDemand()
	for key, item := range dict.All() {
		if !lenient {
			item = py.Defined(item)
		}
		items = append(items, py.NewDict(c.Or("key_name", "key"), key, c.Or("value_name", "value"), item))
	}
	return py.NewList(items)
}

// member returns an item that must be there. Its absence is a failure, which default does not hide.
func member(container, key py.Value) py.Value {
	item, found := py.Item(py.Defined(container), key)
	if !found {
		hint := ""
		if d, ok := container.(*py.Dict); ok {
			hint = suggest.Hint(py.Str(key), d.Names())
		}
		py.Fail("an item of type %s has no key %s%s", py.TypeName(container), py.Repr(key), hint)
	}
	return py.Defined(item)
}

func itemsToDict(c *py.Call) py.Value {
	list, ok := asList(c.Self)
	if !ok {
		py.Fail("expected a list, got %s", py.TypeName(c.Self))
	}
	d := py.NewDict()
	for _, item := range list.Items() {
		d.Set(member(item, c.Or("key_name", "key")), member(item, c.Or("value_name", "value")))
	}
	return d
}

func extract(c *py.Call) py.Value {
	keys := []py.Value{c.Self}
	if more, ok := asList(c.Arg("morekeys")); ok {
		keys = append(keys, more.Items()...)
	} else if c.Arg("morekeys") != nil {
		keys = append(keys, c.Arg("morekeys"))
	}
	found := c.Arg("container")
	for _, key := range keys {
		found = py.GetItem(found, key)
	}
	return found
}

// records returns the items of a list, or the values of a dictionary.
func records(v py.Value) []py.Value {
	if list, ok := asList(v); ok {
		return list.Items()
	}
	return py.AsDict(v).Values()
}

func subelements(c *py.Call) py.Value {
	path := c.Arg("subelements")
	if dotted, ok := path.(string); ok {
		path = py.Strings(strings.Split(dotted, "."))
	}
	var pairs []py.Value
	for _, record := range records(c.Self) {
		found := record
		for _, key := range py.Items(path) {
			if d, ok := found.(*py.Dict); ok && c.Flag("skip_missing") && !d.Has(key) {
				found = py.NewList(nil)
				break
			}
			found = member(found, key)
		}
		if py.TypeName(found) != "list" {
			py.Fail("%s should lead to a list, not a %s", py.Repr(c.Arg("subelements")), py.TypeName(found))
		}
		for _, item := range py.Items(found) {
			pairs = append(pairs, py.NewTuple(record, item))
		}
		py.CheckItems(len(pairs), 1)
	}
	return py.NewList(pairs)
}

func rekey(c *py.Call) py.Value {
	d, strict := py.NewDict(), oneOf(c, "duplicates", "error", "overwrite") == "error"
	for _, record := range records(c.Self) {
		key := member(py.AsDict(record), c.Arg("key"))
		if strict && d.Has(key) {
			py.Fail("the key %s is not unique", py.Repr(key))
		}
		d.Set(key, record)
	}
	return d
}

var combineAll = onItems("recursive? list_merge?", func(c *py.Call, operands []py.Value) py.Value {
	m := &merger{call: c, recursive: c.Flag("recursive"),
		lists: oneOf(c, "list_merge", "replace", "keep", "append", "prepend", "append_rp", "prepend_rp")}
	operands = flatten(nil, operands, 1, true, new(py.Walk))
	if len(operands) == 0 {
		return py.NewDict()
	}
	if !m.recursive && m.lists == "replace" && len(operands) > 1 {
		result := py.AsDict(operands[0]).Copy()
		c.Spend(result.Len() / 16)
		for _, later := range operands[1:] {
			m.mergeInto(result, py.AsDict(later))
		}
		return result
	}
	// Merging lists is not associative, and Ansible starts from the right.
	result := operands[len(operands)-1]
	for _, earlier := range slices.Backward(operands[:len(operands)-1]) {
		result = m.merge(py.AsDict(earlier), py.AsDict(result))
	}
	return result
})

type merger struct {
	call      *py.Call
	walk      py.Walk
	recursive bool
	lists     string
}

func (m *merger) merge(low, high *py.Dict) *py.Dict {
	// Ansible does not merge a dictionary with its equal, so their lists are not doubled.
	if m.lists != "replace" && py.Try(func() py.Value { return py.Equal(low, high) }) == true {
		return high.Copy()
	}
	result := low.Copy()
	m.call.Spend(result.Len() / 16)
	m.mergeInto(result, high)
	return result
}

func (m *merger) mergeInto(result, high *py.Dict) {
	m.walk.Enter(high.Len())
	defer m.walk.Leave()
	for key, item := range high.All() {
		switch later := item.(type) {
		case *py.Dict:
			if m.recursive {
				if earlier, ok := result.At(key).(*py.Dict); ok {
					item = m.merge(earlier, later)
				}
			}
		case *py.Seq:
			if m.lists != "replace" {
				if earlier, ok := result.At(key).(*py.Seq); ok {
					item = py.NewList(m.mergeLists(earlier.Items(), later.Items()))
				}
			}
		}
		result.Set(key, item)
	}
}

func (m *merger) mergeLists(earlier, later []py.Value) []py.Value {
	how, withoutRepeats := strings.CutSuffix(m.lists, "_rp")
	if withoutRepeats {
		earlier = among(earlier, later, false)
	}
	switch how {
	case "append":
		return slices.Concat(earlier, later)
	case "prepend":
		return slices.Concat(later, earlier)
	}
	return earlier
}
