package py

import (
	"slices"

	"kk.dev/kk/internal/value"
)

// Renderer turns the raw values that Wrap cannot (Template, Deferred, Mapping) into running ones.
type Renderer interface {
	Render(raw Value) Value
}

// Wrap makes playbook data usable in a template, without copying it. Plain data needs no renderer.
func Wrap(raw Value, renderer Renderer) Value {
	switch v := raw.(type) {
	case value.List:
		return &Seq{items: slices.Clip(v), raw: true, renderer: renderer}
	case *value.Map:
		return &Dict{entries: v, shared: true, renderer: renderer}
	case int, []string, []Value:
		return Wrap(value.Of(raw), renderer)
	}
	if isRaw(raw) {
		return renderer.Render(raw)
	}
	return raw
}

func isRaw(v Value) bool {
	switch v.(type) {
	case string, int64, bool, nil, float64, *Seq, *Dict:
		return false
	case value.List, *value.Map, value.Template, int, []string, []Value, value.Deferred, value.Mapping:
		return true
	}
	return false
}

// Kind tells the sequence types apart.
type Kind uint8

// The kinds of Seq.
const (
	KindList Kind = iota
	KindTuple
	KindRange
)

// Seq is a list, tuple or range.
//
// The elements of items are never overwritten, so the slice may be shared with
// other Seqs and with playbook data: a change either appends or replaces it.
type Seq struct {
	Kind Kind
	// Fields names the items of a named tuple.
	Fields []string
	items  []Value
	// raw says that items may need wrapping; those wrapped so far are in wrapped.
	raw      bool
	wrapped  map[int]Value
	renderer Renderer
	span     *span
}

type span struct{ start, stop, step, length int64 }

// NewList returns a list. Nobody may overwrite items afterwards.
func NewList(items []Value) *Seq {
	CheckItems(len(items), 1)
	return &Seq{items: slices.Clip(items)}
}

// NewTuple returns a tuple.
func NewTuple(items ...Value) *Seq { return &Seq{Kind: KindTuple, items: items} }

// Strings returns a list of strings.
func Strings(items []string) *Seq { return NewList(value.Of(items).(value.List)) }

// NewRange is Python's range.
func NewRange(start, stop, step int64) *Seq {
	s := &span{start: start, stop: stop, step: step}
	switch {
	case step == 0:
		Fail("the step of a range cannot be 0")
	case step > 0 && start < stop:
		s.length = int64((uint64(stop-start)-1)/uint64(step) + 1)
	case step < 0 && start > stop:
		s.length = int64((uint64(start-stop)-1)/uint64(-step) + 1)
	}
	if s.length < 0 {
		Fail("the range is too long")
	}
	return &Seq{Kind: KindRange, span: s}
}

// Len returns the number of items.
func (s *Seq) Len() int {
	if s.span != nil {
		return int(s.span.length)
	}
	return len(s.items)
}

// At returns one item, rendering only that one.
func (s *Seq) At(i int) Value {
	if s.span != nil {
		return s.span.start + int64(i)*s.span.step
	}
	item := s.items[i]
	if !s.raw || !isRaw(item) {
		return item
	}
	if done, ok := s.wrapped[i]; ok {
		return done
	}
	item = Wrap(item, s.renderer)
	if s.wrapped == nil {
		s.wrapped = map[int]Value{}
	}
	s.wrapped[i] = item
	return item
}

// Items returns every item. The caller must not overwrite them.
func (s *Seq) Items() []Value {
	switch {
	case s.span != nil && s.items == nil:
		CheckItems(s.Len(), 1)
		s.items = make([]Value, s.Len())
		for i := range s.items {
			s.items[i] = s.At(i)
		}
	case s.raw && slices.ContainsFunc(s.items, isRaw):
		items := make([]Value, len(s.items))
		for i, item := range s.items {
			if done, ok := s.wrapped[i]; ok {
				items[i] = done
			} else {
				items[i] = Wrap(item, s.renderer)
			}
		}
		s.items = items
	}
	s.raw, s.wrapped = false, nil
	return slices.Clip(s.items)
}

func (s *Seq) append(more ...Value) {
	CheckItems(len(s.Items())+len(more), 1)
	s.items = append(s.items, more...)
}

// splice replaces the items from start to end.
func (s *Seq) splice(start, end int, with ...Value) {
	items := s.Items()
	if end == len(items) && len(with) == 0 {
		s.items = slices.Clip(items[:start])
		return
	}
	s.items = slices.Concat(items[:start], with, items[end:])
}
