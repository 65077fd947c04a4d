package library

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

func listFilters() table {
	return table{
		"list":  onItems("", func(_ *py.Call, items []py.Value) py.Value { return py.NewList(items) }),
		"first": py.Def("", func(c *py.Call) py.Value { return endItem(c.Self, 0, "first") }),
		"last":  py.Def("", func(c *py.Call) py.Value { return endItem(c.Self, -1, "last") }),
		"reverse": py.Def("", func(c *py.Call) py.Value {
			if _, isText := c.Self.(string); isText {
				return py.Slice(c.Self, nil, nil, int64(-1))
			}
			return py.Slice(py.NewList(py.Items(c.Self)), nil, nil, int64(-1))
		}),
		"join": onItems("d? attribute?", func(c *py.Call, items []py.Value) py.Value {
			get := getter(c.Arg("attribute"), nil)
			return py.JoinItems(items, py.Str(c.Or("d", "")), func(item py.Value) string { return py.Str(get(item)) })
		}),
		"sum":     onItems("attribute? start?", sum),
		"min":     onItems("case_sensitive? attribute?", func(c *py.Call, items []py.Value) py.Value { return extreme(c, items, -1) }),
		"max":     onItems("case_sensitive? attribute?", func(c *py.Call, items []py.Value) py.Value { return extreme(c, items, 1) }),
		"sort":    onItems("reverse? case_sensitive? attribute?", sortItems),
		"groupby": onItems("attribute default? case_sensitive?", groupBy),
		"unique":  onItems("case_sensitive? attribute?", unique),
		"flatten": onItems("levels? skip_nulls?", func(c *py.Call, items []py.Value) py.Value {
			return py.NewList(flatten(nil, items, c.Int("levels", py.MaxItems), py.Truthy(c.Or("skip_nulls", true)), new(py.Walk)))
		}),
		"batch":        onItems("linecount fill_with?", batch),
		"slice":        onItems("slices fill_with?", columns),
		"zip":          py.Def("* **", func(c *py.Call) py.Value { return zip(c, "strict") }),
		"zip_longest":  py.Def("* **", func(c *py.Call) py.Value { return zip(c, "fillvalue") }),
		"product":      py.Def("* **", product),
		"permutations": onItems("r?", func(c *py.Call, items []py.Value) py.Value { return choose(c, items, true) }),
		"combinations": onItems("r", func(c *py.Call, items []py.Value) py.Value { return choose(c, items, false) }),
	}
}

func identity(v py.Value) py.Value { return v }

// getter reads a dotted path such as "net.ports.0". A fallback other than nil replaces what is undefined.
func getter(attribute, fallback py.Value) func(py.Value) py.Value {
	if attribute == nil {
		return identity
	}
	keys := []py.Value{attribute}
	if path, ok := attribute.(string); ok {
		keys = nil
		for part := range strings.SplitSeq(path, ".") {
			if n, err := strconv.ParseUint(part, 10, 63); err == nil {
				keys = append(keys, int64(n))
			} else {
				keys = append(keys, part)
			}
		}
	}
	return func(item py.Value) py.Value {
		for _, key := range keys {
			if item = py.GetItem(item, key); fallback != nil && py.IsUndefined(item) {
				item = fallback
			}
		}
		return item
	}
}

// sortKey is getter, ignoring case unless the call says case_sensitive.
func sortKey(c *py.Call, attribute, fallback py.Value) func(py.Value) py.Value {
	get, keepCase := getter(attribute, fallback), c.Flag("case_sensitive")
	return func(item py.Value) py.Value {
		key := py.Defined(get(item))
		if text, ok := key.(string); ok && !keepCase {
			return py.Lower(text)
		}
		return key
	}
}

func endItem(v py.Value, index int64, which string) py.Value {
	if _, isText := v.(string); !isText {
		if _, isList := v.(*py.Seq); !isList {
			v = py.NewList(py.Iterate(v))
		}
	}
	if item, ok := py.Item(v, index); ok {
		return item
	}
	return &py.Marker{Hint: "there is no " + which + " item: the sequence is empty"}
}

func sum(c *py.Call, items []py.Value) py.Value {
	total, get := c.Or("start", int64(0)), getter(c.Arg("attribute"), nil)
	if start, ok := total.(*py.Seq); ok && start.Kind == py.KindList {
		all := start.Items()
		for _, item := range items {
			// Adding to an empty list checks the type without copying the total each time.
			all = append(all, py.Iterate(py.Arithmetic("+", py.NewList(nil), get(item)))...)
			py.CheckItems(len(all), 1)
		}
		return py.NewList(all)
	}
	if _, isText := total.(string); isText {
		py.Fail("strings cannot be summed; use join")
	}
	// Python makes up for the rounding of floats, by Neumaier's method.
	lost := 0.0
	for _, item := range items {
		before, term := total, get(item)
		total = py.Arithmetic("+", before, term)
		if after, ok := total.(float64); ok && !math.IsInf(after, 0) {
			large, small := py.Float(before), py.Float(term)
			if math.Abs(large) < math.Abs(small) {
				large, small = small, large
			}
			lost += large - after + small
		}
	}
	if lost != 0 {
		return py.Float(total) + lost
	}
	return total
}

func extreme(c *py.Call, items []py.Value, direction int) py.Value {
	if len(items) == 0 {
		return &py.Marker{Hint: "there is no least or greatest item: the sequence is empty"}
	}
	key, best := sortKey(c, c.Arg("attribute"), nil), items[0]
	for _, item := range items[1:] {
		if py.Order(key(item), key(best)) == direction {
			best = item
		}
	}
	return best
}

func sortItems(c *py.Call, items []py.Value) py.Value {
	attributes := []py.Value{c.Arg("attribute")}
	if several, ok := attributes[0].(string); ok {
		attributes = py.Strings(strings.Split(several, ",")).Items()
	}
	var keys []func(py.Value) py.Value
	for _, attribute := range attributes {
		keys = append(keys, sortKey(c, attribute, nil))
	}
	c.Spend(4 * len(items))
	return py.NewList(py.Sorted(items, func(item py.Value) py.Value {
		// Even one key goes in a list, so that equal ones need have no order.
		all := make([]py.Value, len(keys))
		for i, key := range keys {
			all[i] = key(item)
		}
		return py.NewList(all)
	}, c.Flag("reverse")))
}

func unique(c *py.Call, items []py.Value) py.Value {
	// Ansible stops ignoring case as soon as one item cannot be hashed.
	unhashable := func(v py.Value) bool { return py.TypeName(v) == "list" || py.TypeName(v) == "dict" }
	if c.Arg("attribute") == nil && slices.ContainsFunc(items, unhashable) {
		return py.NewList(distinct(items))
	}
	return py.NewList(distinctBy(items, sortKey(c, c.Arg("attribute"), nil)))
}

func groupBy(c *py.Call, items []py.Value) py.Value {
	key, label := sortKey(c, c.Arg("attribute"), c.Arg("default")), getter(c.Arg("attribute"), c.Arg("default"))
	var groups []py.Value
	for items = py.Sorted(items, key, false); len(items) > 0; {
		size := 1
		for size < len(items) && py.Equal(key(items[size]), key(items[0])) {
			size++
		}
		group := py.NewTuple(label(items[0]), py.NewList(items[:size]))
		group.Fields = []string{"grouper", "list"}
		groups, items = append(groups, group), items[size:]
	}
	return py.NewList(groups)
}

func flatten(flat, items []py.Value, levels int, skipNulls bool, walk *py.Walk) []py.Value {
	walk.Enter(len(items))
	defer walk.Leave()
	for _, item := range items {
		if list, ok := asList(item); ok && levels > 0 {
			flat = flatten(flat, list.Items(), levels-1, skipNulls, walk)
		} else if !skipNulls || item != nil && item != "None" && item != "null" {
			flat = append(flat, item)
		}
	}
	return flat
}

func positive(c *py.Call, name string) int {
	n := py.Int(c.Arg(name))
	if n < 1 {
		py.Fail("%s must be at least 1", name)
	}
	return n
}

func padded(c *py.Call, row []py.Value, length int) *py.Seq {
	if fill := c.Arg("fill_with"); fill != nil {
		py.CheckItems(length, 1)
		row = slices.Concat(row, slices.Repeat([]py.Value{fill}, length-len(row)))
	}
	return py.NewList(row)
}

func batch(c *py.Call, items []py.Value) py.Value {
	var rows []py.Value
	size := positive(c, "linecount")
	for row := range slices.Chunk(items, size) {
		rows = append(rows, padded(c, row, size))
	}
	return py.NewList(rows)
}

func columns(c *py.Call, items []py.Value) py.Value {
	count := positive(c, "slices")
	py.CheckItems(count, 1)
	all, size, longer := make([]py.Value, count), len(items)/count, len(items)%count
	for i := range all {
		length := size
		if i < longer {
			length++
		}
		all[i], items = padded(c, items[:length], size+1), items[length:]
	}
	return py.NewList(all)
}

// operands returns the items of the input and of each positional argument, and the one named argument that is allowed.
func operands(c *py.Call, option string) (lists [][]py.Value, setting py.Value) {
	for _, keyword := range c.More.Keywords {
		if setting = keyword.Value; keyword.Name != option {
			py.Fail("has no argument %q; it takes %s", keyword.Name, option)
		}
	}
	for _, operand := range append([]py.Value{c.Self}, c.More.Positional...) {
		lists = append(lists, py.Items(operand))
	}
	return lists, setting
}

func zip(c *py.Call, option string) py.Value {
	lists, setting := operands(c, option)
	shortest, longest := len(lists[0]), 0
	for _, list := range lists {
		shortest, longest = min(shortest, len(list)), max(longest, len(list))
	}
	if option == "strict" {
		if py.Truthy(setting) && shortest != longest {
			py.Fail("the lists differ in length")
		}
		longest = shortest
	}
	py.CheckItems(longest, len(lists))
	rows := make([]py.Value, longest)
	for i := range rows {
		row := make([]py.Value, len(lists))
		for j, list := range lists {
			if row[j] = setting; i < len(list) {
				row[j] = list[i]
			}
		}
		rows[i] = py.NewTuple(row...)
	}
	return py.NewList(rows)
}

func product(c *py.Call) py.Value {
	lists, repeat := operands(c, "repeat")
	if repeat != nil {
		py.CheckItems(py.Int(repeat), len(lists))
		lists = slices.Repeat(lists, max(py.Int(repeat), 0))
	}
	count := 1
	for _, list := range lists {
		py.CheckItems(count, len(list))
		count *= len(list)
	}
	py.CheckItems(count, len(lists))
	rows := make([]py.Value, count)
	for i := range rows {
		row := make([]py.Value, len(lists))
		for j, rest := len(lists)-1, i; j >= 0; j-- {
			row[j], rest = lists[j][rest%len(lists[j])], rest/len(lists[j])
		}
		rows[i] = py.NewTuple(row...)
	}
	return py.NewList(rows)
}

// choose lists the ways to pick r items, in every order or only in their own.
func choose(c *py.Call, items []py.Value, everyOrder bool) py.Value {
	size := c.Int("r", len(items))
	if size < 0 {
		py.Fail("r cannot be negative")
	}
	var rows []py.Value
	var extend func(row []py.Value, from int)
	used, walk := make([]bool, len(items)), new(py.Walk)
	extend = func(row []py.Value, from int) {
		walk.Enter(0)
		defer walk.Leave()
		if len(row) == size {
			rows = append(rows, py.NewTuple(slices.Clone(row)...))
			py.CheckItems(len(rows), size)
			return
		}
		c.Spend(len(items) - from)
		for i := from; i < len(items); i++ {
			if !everyOrder && len(items)-i >= size-len(row) {
				extend(append(row, items[i]), i+1)
			} else if everyOrder && !used[i] && size <= len(items) {
				used[i] = true
				extend(append(row, items[i]), 0)
				used[i] = false
			}
		}
	}
	extend(nil, 0)
	return py.NewList(rows)
}
