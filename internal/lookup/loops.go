package lookup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

// maxItems bounds what nested, cartesian and sequence make out of a few short terms.
const maxItems = 1_000_000

var (
	errTooMany = fmt.Errorf("it would give more than the limit of %d items", maxItems)
	errNoLists = errors.New("it needs at least one list")
)

// flatten opens one level of lists.
func flatten(list value.List) value.List {
	flat := value.List{}
	for _, item := range list {
		flat = append(flat, asList(item)...)
	}
	return flat
}

func flattenAll(list value.List) (flat value.List) {
	for _, item := range list {
		if inner, ok := item.(value.List); ok {
			flat = append(flat, flattenAll(inner)...)
		} else {
			flat = append(flat, item)
		}
	}
	return flat
}

func asList(v value.Value) value.List {
	if list, ok := v.(value.List); ok {
		return list
	}
	return value.List{v}
}

// iterate gives what a Python loop would: a list's items, a mapping's keys or a text's characters.
func iterate(v value.Value) (items value.List, err error) {
	switch v := v.(type) {
	case value.List:
		return v, nil
	case string:
		return listOf(strings.Split(v, "")), nil
	case *value.Map:
		for key := range v.All() {
			items = append(items, key)
		}
		return items, nil
	}
	return nil, fmt.Errorf("%s is not a list", value.Repr(v))
}

func iterateEach(terms value.List) (lists []value.List, err error) {
	if len(terms) == 0 {
		return nil, errNoLists
	}
	lists = make([]value.List, len(terms))
	for i := 0; err == nil && i < len(terms); i++ {
		lists[i], err = iterate(terms[i])
	}
	return lists, err
}

func list(terms value.List) (value.List, error)      { return terms, nil }
func items(terms value.List) (value.List, error)     { return flatten(terms), nil }
func flattened(terms value.List) (value.List, error) { return flattenAll(terms), nil }

func indexedItems(terms value.List) (pairs value.List, err error) {
	for i, item := range flatten(terms) {
		pairs = append(pairs, value.List{int64(i), item})
	}
	return pairs, nil
}

func randomChoice(terms value.List) (value.List, error) {
	if len(terms) == 0 {
		return nil, nil
	}
	return value.List{terms[rand.IntN(len(terms))]}, nil
}

func dict(terms value.List) (entries value.List, err error) {
	for _, term := range terms {
		mapping, err := value.ToMap(term)
		if err != nil {
			return nil, err
		}
		for key, v := range mapping.All() {
			entries = append(entries, value.NewMap("key", key, "value", v))
		}
	}
	return entries, nil
}

func together(terms value.List) (rows value.List, err error) {
	columns, err := iterateEach(terms)
	if err != nil {
		return nil, err
	}
	for i := 0; slices.ContainsFunc(columns, func(column value.List) bool { return i < len(column) }); i++ {
		row := make(value.List, len(columns))
		for j, column := range columns {
			if i < len(column) {
				row[j] = column[i]
			}
		}
		rows = append(rows, flatten(row))
	}
	return rows, nil
}

// product extends each row by each item of each list in turn, the last changing fastest.
func product(rows value.List, lists []value.List) (value.List, error) {
	for _, list := range lists {
		if len(rows)*len(list) > maxItems {
			return nil, errTooMany
		}
		longer := make(value.List, 0, len(rows)*len(list))
		for _, row := range rows {
			for _, item := range list {
				longer = append(longer, flatten(value.List{row, item}))
			}
		}
		rows = longer
	}
	return rows, nil
}

func cartesian(terms value.List) (value.List, error) {
	if len(terms) == 0 {
		return nil, errNoLists
	}
	var lists []value.List
	for _, term := range terms {
		lists = append(lists, asList(term))
	}
	return product(value.List{value.List{}}, lists)
}

// nested differs from cartesian in opening a second level of lists, and in looping over text.
func nested(terms value.List) (rows value.List, err error) {
	lists, err := iterateEach(terms)
	if err != nil {
		return nil, err
	}
	combined, err := product(lists[0], lists[1:])
	for _, row := range combined {
		items, err := iterate(row)
		if err != nil {
			return nil, err
		}
		rows = append(rows, flatten(items))
	}
	return rows, err
}

type subelementsOptions struct {
	SkipMissing bool `arg:"skip_missing"`
}

func subelements(_ context.Context, c *call) (pairs value.List, err error) {
	usage := errors.New("it takes a list or a mapping, the key of a list within each item, and optionally {skip_missing: true}")
	if len(c.terms) < 2 || len(c.terms) > 3 {
		return nil, usage
	}
	path, ok := c.terms[1].(string)
	var flags *value.Map
	if ok && len(c.terms) == 3 {
		flags, ok = c.terms[2].(*value.Map)
	}
	parents, isList := c.terms[0].(value.List)
	mapping, isMapping := c.terms[0].(*value.Map)
	if !ok || !isList && !isMapping {
		return nil, usage
	}
	options, err := decode[subelementsOptions](c.options, flags)
	if err != nil || wasSkipped(mapping) {
		return nil, err
	}
	for _, parent := range mapping.All() {
		parents = append(parents, parent)
	}
	for i, parent := range parents {
		whole, err := value.ToMap(parent)
		if err != nil {
			return nil, err
		} else if wasSkipped(whole) {
			continue
		}
		rest, children, err := takeList(whole, strings.Split(path, "."), options.SkipMissing)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		for _, child := range children {
			pairs = append(pairs, value.List{rest, child})
		}
	}
	return pairs, nil
}

// wasSkipped reports whether m is what a skipped task registered.
func wasSkipped(m *value.Map) bool { return m.Has("skipped") && m.At("skipped") != false }

// takeList returns the list at path, and a copy of m without it.
func takeList(m *value.Map, path []string, skipMissing bool) (rest *value.Map, list value.List, err error) {
	found, ok := m.Get(path[0])
	inner, isMapping := found.(*value.Map)
	list, isList := found.(value.List)
	rest = m.Clone()
	switch last := len(path) == 1; {
	case last && isList:
		rest.Delete(path[0])
		return rest, list, nil
	case !last && isMapping:
		inner, list, err = takeList(inner, path[1:], skipMissing)
		rest.Set(path[0], inner)
		return rest, list, err
	case last && ok:
		return nil, nil, fmt.Errorf("%q holds %s, which is not a list", path[0], value.Repr(found))
	case skipMissing:
		return m, nil, nil
	case ok:
		return nil, nil, fmt.Errorf("%q holds %s, which is not a mapping", path[0], value.Repr(found))
	}
	return nil, nil, fmt.Errorf("it has no key %q; skip_missing passes over such items", path[0])
}
