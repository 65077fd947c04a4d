package py

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// shorthands are the directives that stand for several others, in the C locale.
var shorthands = map[byte]string{
	'c': "%a %b %e %H:%M:%S %Y", 'D': "%m/%d/%y", 'x': "%m/%d/%y", 'F': "%Y-%m-%d",
	'T': "%H:%M:%S", 'X': "%H:%M:%S", 'R': "%H:%M", 'r': "%I:%M:%S %p",
}

// Strftime formats t as glibc does in the C locale.
func (t Time) Strftime(format string) string {
	var out Builder
	for s := (scanner{format}); ; {
		text, rest, found := strings.Cut(s.rest, "%")
		if out.Add(text); !found {
			return out.String()
		}
		s.rest = rest
		flag := s.oneOf("-_0^:")
		if s.rest == "" {
			out.Add("%" + rest)
			continue
		}
		field, known := t.directive(s.rest[0], flag)
		if s.rest = s.rest[1:]; !known {
			field = "%" + rest[:len(rest)-len(s.rest)]
		} else if flag == '^' {
			field = strings.ToUpper(field)
		}
		out.Add(field)
	}
}

func (t Time) directive(verb, flag byte) (string, bool) {
	if n, width, fill := t.numberField(verb); width > 0 {
		switch flag {
		case '-':
			width = 0
		case '_':
			fill = " "
		case '0':
			fill = "0"
		}
		return Pad(strconv.Itoa(n), fill, '>', width), true
	}
	if format, ok := shorthands[verb]; ok {
		return t.Strftime(format), true
	}
	if i := strings.IndexByte("nt%", verb); i >= 0 {
		return "\n\t%"[i : i+1], true
	}
	if (verb == 'z' || verb == 'Z') && !t.Zoned {
		return "", true
	}
	if verb == 'z' && flag == ':' {
		return t.At.Format("-07:00"), true
	}
	layout, ok := map[byte]string{
		'a': "Mon", 'A': "Monday", 'b': "Jan", 'h': "Jan", 'B': "January", 'p': "PM", 'P': "pm", 'z': "-0700", 'Z': "MST",
	}[verb]
	return t.At.Format(layout), ok
}

// numberField gives a width of 0 if verb is not for a number.
func (t Time) numberField(verb byte) (n, width int, fill string) {
	isoYear, isoWeek := t.At.ISOWeek()
	width, fill = 2, "0"
	switch verb {
	case 'Y':
		n, width = t.At.Year(), 4
	case 'G':
		n, width = isoYear, 4
	case 'y':
		n = t.At.Year() % 100
	case 'g':
		n = isoYear % 100
	case 'C':
		n = t.At.Year() / 100
	case 'm':
		n = int(t.At.Month())
	case 'd', 'e':
		n = t.At.Day()
	case 'j':
		n, width = t.At.YearDay(), 3
	case 'H', 'k':
		n = t.At.Hour()
	case 'I', 'l':
		n = (t.At.Hour()+11)%12 + 1
	case 'M':
		n = t.At.Minute()
	case 'S':
		n = t.At.Second()
	case 'f':
		n, width = t.At.Nanosecond()/1000, 6
	case 's':
		n, width = int(t.instant().Unix()), 1
	case 'u':
		n, width = t.weekday()+1, 1
	case 'w':
		n, width = int(t.At.Weekday()), 1
	case 'V':
		n = isoWeek
	case 'U':
		n = (t.At.YearDay() + 6 - int(t.At.Weekday())) / 7
	case 'W':
		n = (t.At.YearDay() + 6 - t.weekday()) / 7
	default:
		width = 0
	}
	if verb == 'e' || verb == 'k' || verb == 'l' {
		fill = " "
	}
	return n, width, fill
}

// timeReader gathers the fields that Strptime finds in text.
type timeReader struct {
	scanner
	fields            []int
	dayOfYear         int
	twelveHour, later bool
	zone              *time.Location
}

// Strptime is Python's datetime.strptime.
func Strptime(text, format string) Time {
	r := &timeReader{scanner: scanner{text}, fields: []int{1900, 1, 1, 0, 0, 0, 0}}
	if !r.read(format) || r.rest != "" {
		Fail("%s does not match the format %s", Repr(text), Repr(format))
	}
	if r.twelveHour {
		if r.fields[3] %= 12; r.later {
			r.fields[3] += 12
		}
	}
	var t Time
	if r.zone != nil {
		t = Time{At: t.At.In(r.zone), Zoned: true}
	}
	if t = t.withFields(r.fields); r.dayOfYear > 0 {
		t.At = t.At.AddDate(0, 0, r.dayOfYear-t.At.YearDay())
	}
	return t
}

func (r *timeReader) read(format string) bool {
	for ; format != ""; format = format[1:] {
		var ok bool
		switch {
		case format[0] == '%' && len(format) > 1:
			format = format[1:]
			ok = r.directive(format[0])
		case format[0] == ' ':
			before := len(r.rest)
			r.rest = strings.TrimLeftFunc(r.rest, IsSpace)
			ok = len(r.rest) < before
			format = format[len(format)-len(strings.TrimLeft(format, " "))-1:]
		default:
			ok = r.word(format[:1])
		}
		if !ok {
			return false
		}
	}
	return true
}

func (r *timeReader) word(word string) bool {
	found := len(r.rest) >= len(word) && strings.EqualFold(r.rest[:len(word)], word)
	if found {
		r.rest = r.rest[len(word):]
	}
	return found
}

// digits reads the longest number of least to most digits that is not above limit.
func (r *timeReader) digits(into *int, least, most, limit int) bool {
	for size := min(most, len(r.rest)); size >= least; size-- {
		if n, err := strconv.ParseUint(r.rest[:size], 10, 32); err == nil && int(n) <= limit {
			*into, r.rest = int(n), r.rest[size:]
			return true
		}
	}
	return false
}

func (r *timeReader) directive(verb byte) bool {
	if format, ok := shorthands[verb]; ok {
		return r.read(format)
	}
	f := r.fields
	switch verb {
	case 'Y':
		return r.digits(&f[0], 4, 4, 9999)
	case 'y':
		ok := r.digits(&f[0], 2, 2, 99)
		f[0] = 1969 + (f[0]+31)%100
		return ok
	case 'm':
		return r.digits(&f[1], 1, 2, 12)
	case 'd', 'e':
		r.oneOf(" ")
		return r.digits(&f[2], 1, 2, 31)
	case 'j':
		return r.digits(&r.dayOfYear, 1, 3, 366)
	case 'H':
		return r.digits(&f[3], 1, 2, 23)
	case 'I':
		r.twelveHour = true
		return r.digits(&f[3], 1, 2, 12)
	case 'M':
		return r.digits(&f[4], 1, 2, 59)
	case 'S':
		return r.digits(&f[5], 1, 2, 61)
	case 'f':
		before := len(r.rest)
		ok := r.digits(&f[6], 1, 6, 999999)
		for range 6 - (before - len(r.rest)) {
			f[6] *= 10
		}
		return ok
	case 'p':
		r.later = r.word("pm")
		return r.later || r.word("am")
	case 'a', 'A', 'b', 'h', 'B':
		return r.calendarName(verb)
	case 'z':
		return r.offset()
	case 'Z':
		local, _ := time.Now().Zone()
		return r.word("UTC") || r.word("GMT") || r.word(local)
	case '%':
		return r.word("%")
	}
	Fail("the format has the unknown directive %%%c", verb)
	return false
}

func (r *timeReader) calendarName(verb byte) bool {
	for i := range 12 {
		name := time.Month(i + 1).String()
		if verb == 'a' || verb == 'A' {
			name = time.Weekday(i % 7).String()
		}
		if verb != 'A' && verb != 'B' {
			name = name[:3]
		}
		if r.word(name) {
			if verb != 'a' && verb != 'A' {
				r.fields[1] = i + 1
			}
			return true
		}
	}
	return false
}

func (r *timeReader) offset() bool {
	if r.oneOf("Z") != 0 {
		r.zone = time.UTC
		return true
	}
	var hours, minutes int
	sign := r.oneOf("+-")
	if sign == 0 || !r.digits(&hours, 2, 2, 23) {
		return false
	}
	if r.oneOf(":"); !r.digits(&minutes, 2, 2, 59) {
		return false
	}
	name, seconds := fmt.Sprintf("UTC%c%02d:%02d", sign, hours, minutes), hours*3600+minutes*60
	if seconds == 0 {
		name = "UTC"
	} else if sign == '-' {
		seconds = -seconds
	}
	r.zone = time.FixedZone(name, seconds)
	return true
}
