package py

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Time is Python's datetime, or its date.
type Time struct {
	// At holds a time without a zone as that reading of the clock in UTC.
	At              time.Time
	Zoned, DateOnly bool
}

// Naive returns the reading of t's clock, without its zone.
func Naive(t time.Time) Time {
	_, offset := t.Zone()
	return Time{At: t.Add(time.Duration(offset) * time.Second).UTC()}
}

// TypeName implements Object.
func (t Time) TypeName() string {
	if t.DateOnly {
		return "date"
	}
	return "datetime"
}

func (t Time) String() string { return t.ISO(" ", "auto") }

// Repr is Python's repr(t).
func (t Time) Repr() string {
	parts := t.fields()
	for len(parts) > 5 && parts[len(parts)-1] == 0 || t.DateOnly && len(parts) > 3 {
		parts = parts[:len(parts)-1]
	}
	return "datetime." + t.TypeName() + "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(parts), "[]"), " ", ", ") + ")"
}

// ISO is Python's isoformat.
func (t Time) ISO(separator, timespec string) string {
	if t.DateOnly {
		return t.At.Format(time.DateOnly)
	}
	if timespec == "auto" {
		if timespec = "microseconds"; t.At.Nanosecond() == 0 {
			timespec = "seconds"
		}
	}
	clock, known := map[string]string{
		"hours": "15", "minutes": "15:04", "seconds": "15:04:05", "milliseconds": "15:04:05.000", "microseconds": "15:04:05.000000",
	}[timespec]
	if !known {
		Fail("unknown timespec %q", timespec)
	}
	if t.Zoned {
		clock += "-07:00"
	}
	return t.At.Format(time.DateOnly) + separator + t.At.Format(clock)
}

// instant takes a time without a zone to be local, as Python does.
func (t Time) instant() time.Time {
	if t.Zoned {
		return t.At
	}
	return time.Date(t.At.Year(), t.At.Month(), t.At.Day(), t.At.Hour(), t.At.Minute(), t.At.Second(), t.At.Nanosecond(), time.Local)
}

func (t Time) weekday() int { return (int(t.At.Weekday()) + 6) % 7 }

var timeFields = []string{"year", "month", "day", "hour", "minute", "second", "microsecond"}

func (t Time) fields() []int {
	return []int{t.At.Year(), int(t.At.Month()), t.At.Day(), t.At.Hour(), t.At.Minute(), t.At.Second(), t.At.Nanosecond() / 1000}
}

// withFields returns t at the given timeFields, which must name a real moment.
func (t Time) withFields(f []int) Time {
	t.At = time.Date(f[0], time.Month(f[1]), f[2], f[3], f[4], f[5], f[6]*1000, t.At.Location())
	for i, field := range t.fields() {
		if field != f[i] {
			Fail("%04d-%02d-%02d %02d:%02d:%02d is not a real date and time", f[0], f[1], f[2], f[3], f[4], f[5])
		}
	}
	return t
}

// Attr implements Object.
func (t Time) Attr(name string) (Value, bool) {
	for i, field := range timeFields {
		if field == name {
			return int64(t.fields()[i]), true
		}
	}
	return MethodOf(t, name, timeMethods)
}

func onTime(signature string, run func(*Call, Time) Value) *Func {
	return Def(signature, func(c *Call) Value { return run(c, c.Self.(Time)) })
}

var timeMethods = map[string]*Func{
	"strftime":   onTime("format", func(c *Call, t Time) Value { return t.Strftime(Text(c.Arg("format"))) }),
	"isoformat":  onTime("sep? timespec?", func(c *Call, t Time) Value { return t.ISO(c.Text("sep", "T"), c.Text("timespec", "auto")) }),
	"ctime":      onTime("", func(_ *Call, t Time) Value { return t.At.Format(time.ANSIC) }),
	"timestamp":  onTime("", func(_ *Call, t Time) Value { return float64(t.instant().UnixMicro()) / 1e6 }),
	"astimezone": onTime("", func(_ *Call, t Time) Value { return Time{At: t.instant().Local(), Zoned: true} }),
	"weekday":    onTime("", func(_ *Call, t Time) Value { return t.weekday() }),
	"isoweekday": onTime("", func(_ *Call, t Time) Value { return t.weekday() + 1 }),
	"isocalendar": onTime("", func(_ *Call, t Time) Value {
		year, week := t.At.ISOWeek()
		return &Seq{Kind: KindTuple, Fields: []string{"year", "week", "weekday"}, items: []Value{int64(year), int64(week), int64(t.weekday() + 1)}}
	}),
	"date": onTime("", func(_ *Call, t Time) Value {
		return Time{At: time.Date(t.At.Year(), t.At.Month(), t.At.Day(), 0, 0, 0, 0, time.UTC), DateOnly: true}
	}),
	"replace": onTime(strings.Join(timeFields, "? ")+"? tzinfo?", func(c *Call, t Time) Value {
		if c.Arg("tzinfo") != nil {
			Fail("tzinfo can only be none")
		} else if c.Given("tzinfo") {
			t = Naive(t.At)
		}
		fields := t.fields()
		for i, name := range timeFields {
			fields[i] = c.Int(name, fields[i])
		}
		return t.withFields(fields)
	}),
}

func (t Time) since(earlier Time) Duration {
	if t.Zoned != earlier.Zoned {
		Fail("cannot compare a time that has a zone with one that has none")
	}
	return Duration(t.At.UnixMicro() - earlier.At.UnixMicro())
}

// Duration is Python's timedelta, in microseconds.
type Duration int64

const (
	second Duration = 1e6
	day             = 86400 * second
)

// parts splits d as Python does: only the days can be negative.
func (d Duration) parts() (days, seconds, microseconds int64) {
	rest := (d%day + day) % day
	return int64((d - rest) / day), int64(rest / second), int64(rest % second)
}

// TypeName implements Object.
func (Duration) TypeName() string { return "timedelta" }

func (d Duration) String() string {
	days, seconds, microseconds := d.parts()
	text := fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	if microseconds != 0 {
		text += fmt.Sprintf(".%06d", microseconds)
	}
	switch days {
	case 0:
		return text
	case 1, -1:
		return fmt.Sprintf("%d day, %s", days, text)
	}
	return fmt.Sprintf("%d days, %s", days, text)
}

// Attr implements Object.
func (d Duration) Attr(name string) (Value, bool) {
	switch days, seconds, microseconds := d.parts(); name {
	case "days":
		return days, true
	case "seconds":
		return seconds, true
	case "microseconds":
		return microseconds, true
	case "total_seconds":
		return &Method{Name: name, Func: Def("", func(*Call) Value { return float64(d) / float64(second) })}, true
	}
	return nil, false
}

// timeArithmetic returns nil if op does not apply.
func timeArithmetic(op string, a, b Value) Value {
	span, bIsSpan := b.(Duration)
	if op == "-" {
		span = -span
	}
	switch x := a.(type) {
	case Time:
		if y, ok := b.(Time); ok && op == "-" {
			return x.since(y)
		} else if bIsSpan && (op == "+" || op == "-") {
			x.At = time.UnixMicro(x.At.UnixMicro() + int64(span)).In(x.At.Location())
			return x
		}
	case Duration:
		switch {
		case bIsSpan && (op == "+" || op == "-"):
			return x + span
		case bIsSpan && (op == "/" || op == "//"):
			return Arithmetic(op, int64(x), int64(span))
		case IsNumber(b) && (op == "*" || op == "/" || op == "//"):
			return Duration(math.RoundToEven(Float(Arithmetic(op, int64(x), b))))
		}
	}
	if bIsSpan && op == "*" && IsNumber(a) {
		return timeArithmetic(op, b, a)
	}
	if _, bIsTime := b.(Time); bIsTime && op == "+" && TypeName(a) == "timedelta" {
		return timeArithmetic(op, b, a)
	}
	return nil
}
