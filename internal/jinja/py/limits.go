package py

import "fmt"

// Limits on what one template may build.
const (
	MaxText    = 128 << 20
	MaxItems   = 1_000_000
	maxIntBits = 1 << 14
	maxDepth   = 500
	maxVisits  = 4 * MaxItems
)

// Refuse stops the whole render, because a limit was reached.
func Refuse(format string, args ...any) {
	panic(&Marker{Err: fmt.Errorf(format, args...), Fatal: true})
}

// CheckText refuses text of count pieces of the given size, if that is too much.
func CheckText(count, size int) {
	if size > 0 && count > MaxText/size {
		Refuse("the template makes more than %d MiB of text", MaxText>>20)
	}
}

// CheckItems refuses count runs of the given number of items, if that is too many.
func CheckItems(count, size int) {
	if size > 0 && count > MaxItems/size {
		Refuse("the template makes a list of more than %d items", MaxItems)
	}
}

// Walk bounds a descent into a value, which may contain itself, or the same list over and over.
type Walk struct{ depth, visits, text int }

// Enter counts a container of the given size. Pair it with Leave.
func (w *Walk) Enter(size int) {
	w.depth++
	if w.visits += 1 + size; w.depth > maxDepth {
		Refuse("a value contains itself, or is nested more than %d deep", maxDepth)
	} else if w.visits > maxVisits {
		Refuse("a value has more than %d parts", maxVisits)
	}
}

// Leave undoes Enter's depth.
func (w *Walk) Leave() { w.depth-- }
