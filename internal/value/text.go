package value

import "fmt"

// String is Python's str(v).
func String(v Value) string { return fmt.Sprint(v) }

// Repr is Python's repr(v).
func Repr(v Value) string { return fmt.Sprintf("%#v", v) }
