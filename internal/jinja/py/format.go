package py

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxPrecision = 1000

// spec is how one value is to be formatted, by % or by str.format.
type spec struct {
	fill                     string
	align, sign, group, verb byte
	alternate                bool
	width, precision         int
	minDigits                int
}

// scanner reads a format from left to right.
type scanner struct{ rest string }

func (s *scanner) oneOf(set string) byte {
	if s.rest == "" || strings.IndexByte(set, s.rest[0]) < 0 {
		return 0
	}
	c := s.rest[0]
	s.rest = s.rest[1:]
	return c
}

func (s *scanner) number() int {
	n := 0
	for digit := s.oneOf("0123456789"); digit != 0; digit = s.oneOf("0123456789") {
		n = n*10 + int(digit-'0')
		CheckText(n, 1)
	}
	return n
}

// Percent is Python's format % operand.
func Percent(format string, operand Value) string {
	args := []Value{operand}
	if tuple, ok := operand.(*Seq); ok && tuple.Kind == KindTuple {
		args = tuple.Items()
	}
	next := func() Value {
		if len(args) == 0 {
			Fail("the format needs more arguments")
		}
		arg := args[0]
		args = args[1:]
		return Defined(arg)
	}
	var out Builder
	for s := (scanner{format}); ; {
		text, rest, found := strings.Cut(s.rest, "%")
		out.Add(text)
		if s.rest = rest; !found {
			break
		}
		if s.oneOf("%") != 0 {
			out.Add("%")
			continue
		}
		if s.oneOf("(") != 0 {
			var key string
			key, s.rest, _ = strings.Cut(s.rest, ")")
			item, found := AsDict(operand).Get(key)
			if !found {
				Fail("the format needs the key %q", key)
			}
			args = []Value{item}
		}
		out.Add(s.percentSpec(next).percent(next()))
	}
	if kind := TypeName(operand); len(args) > 0 && kind != "dict" && kind != "list" {
		Fail("the format does not use all its arguments")
	}
	return out.String()
}

func (s *scanner) percentSpec(next func() Value) spec {
	f := spec{fill: " ", align: '>', precision: -1}
	start := s.rest
	for s.oneOf("#0- +") != 0 {
	}
	flags := start[:len(start)-len(s.rest)]
	count := func() int {
		if s.oneOf("*") != 0 {
			return Int(next())
		}
		return s.number()
	}
	f.width = count()
	if s.oneOf(".") != 0 {
		f.precision = max(count(), 0)
	}
	s.oneOf("hlL")
	if f.verb = s.oneOf("diuoxXeEfFgGcrsa"); f.verb == 0 {
		Fail("the format has an unknown conversion; write %%%% for a percent sign")
	}
	f.alternate = strings.Contains(flags, "#")
	for _, sign := range []byte(" +") {
		if strings.IndexByte(flags, sign) >= 0 {
			f.sign = sign
		}
	}
	if strings.Contains(flags, "-") || f.width < 0 {
		f.align, f.width = '<', max(f.width, -f.width)
	} else if strings.Contains(flags, "0") && !strings.ContainsRune("crsa", rune(f.verb)) {
		f.align, f.fill = '=', "0"
	}
	return f
}

func (f spec) percent(v Value) string {
	switch f.verb {
	case 's':
		return f.text(Str(v))
	case 'r', 'a':
		return f.text(Repr(v))
	case 'c':
		if text, ok := v.(string); ok {
			return f.text(text)
		}
	case 'd', 'i', 'u':
		if f.verb = 'd'; isFloat(v) {
			v = Truncate(Float(v))
		}
	}
	f.minDigits = f.precision
	return f.number(v)
}

// formatBraces is Python's str.format.
func formatBraces(format string, args Args) string {
	automatic := 0
	return expandFields(format, args, &automatic, 2)
}

func expandFields(format string, args Args, automatic *int, depth int) string {
	var out Builder
	for {
		i := strings.IndexAny(format, "{}")
		if i < 0 {
			out.Add(format)
			return out.String()
		}
		out.Add(format[:i])
		if format = format[i:]; len(format) > 1 && format[1] == format[0] {
			out.Add(format[:1])
			format = format[2:]
			continue
		}
		end := closingBrace(format)
		if end <= 0 || depth == 0 {
			Fail("the format has a stray %c; write it twice to keep it", format[0])
		}
		field, layout, _ := strings.Cut(format[1:end], ":")
		field, conversion, _ := strings.Cut(field, "!")
		v := Defined(fieldValue(field, args, automatic))
		switch conversion {
		case "":
		case "s":
			v = Str(v)
		case "r", "a":
			v = Repr(v)
		default:
			Fail("the format has the unknown conversion !%s", conversion)
		}
		out.Add(Format(v, expandFields(layout, args, automatic, depth-1)))
		format = format[end+1:]
	}
}

func closingBrace(s string) int {
	open := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			open++
		case '}':
			if open--; open <= 0 {
				return i
			}
		}
	}
	return -1
}

// fieldValue finds what a field such as 0.name or hosts[1] refers to.
func fieldValue(field string, args Args, automatic *int) Value {
	end := strings.IndexAny(field+".", ".[")
	name, path := field[:end], field[end:]
	if name == "" {
		name = strconv.Itoa(*automatic)
		*automatic++
	}
	var v Value = absent{}
	if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(args.Positional) {
		v = args.Positional[i]
	}
	for _, keyword := range args.Keywords {
		if keyword.Name == name {
			v = keyword.Value
		}
	}
	if v == (absent{}) {
		Fail("the format needs the argument %s", name)
	}
	for _, part := range strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		if i, err := strconv.ParseInt(part, 10, 64); err == nil {
			v = GetItem(v, i)
		} else {
			v = GetItem(v, part)
		}
	}
	return v
}

// Format is Python's format(v, layout).
func Format(v Value, layout string) string {
	if layout == "" {
		return Str(v)
	}
	if t, ok := v.(Time); ok {
		return t.Strftime(layout)
	}
	f := parseSpec(layout, IsNumber(v))
	if text, ok := v.(string); ok && (f.verb == 0 || f.verb == 's') {
		return f.text(text)
	}
	if !IsNumber(v) || f.verb == 's' {
		Fail("the format %q does not suit a %s", layout, TypeName(v))
	}
	if f.verb == 'n' || f.verb == 0 && !isFloat(v) {
		if f.verb = 'd'; isFloat(v) {
			f.verb = 'g'
		}
	}
	return f.number(v)
}

func parseSpec(layout string, forNumber bool) spec {
	f, s := spec{precision: -1}, scanner{layout}
	if _, size := utf8.DecodeRuneInString(layout); size < len(layout) && strings.IndexByte("<>=^", layout[size]) >= 0 {
		f.fill, s.rest = layout[:size], layout[size:]
	}
	f.align, f.sign, f.alternate = s.oneOf("<>=^"), s.oneOf("+- "), s.oneOf("#") != 0
	zero := s.oneOf("0") != 0
	f.width, f.group = s.number(), s.oneOf(",_")
	if s.oneOf(".") != 0 {
		f.precision = s.number()
	}
	if f.verb = s.oneOf("bcdeEfFgGnosxX%"); s.rest != "" {
		Fail("%q is not a format", layout)
	}
	if f.fill == "" {
		if f.fill = " "; zero {
			f.fill = "0"
		}
	}
	if f.align == 0 && forNumber {
		if f.align = '>'; zero {
			f.align = '='
		}
	}
	return f
}

func (f spec) text(s string) string {
	if f.precision >= 0 {
		s = Text(Slice(s, nil, int64(f.precision), nil))
	}
	return Pad(s, f.fill, f.align, f.width)
}

func (f spec) number(v Value) string {
	if f.precision > maxPrecision {
		Fail("a precision cannot be above %d", maxPrecision)
	}
	var prefix, digits string
	negative, groupSize := math.Signbit(Float(v)) && !IsNaN(v), 3
	switch base := map[byte]int{'d': 10, 'b': 2, 'o': 8, 'x': 16, 'X': 16}[f.verb]; {
	case f.verb == 'c':
		return Pad(string(rune(Int(v))), f.fill, f.align, f.width)
	case base == 0:
		digits = f.float(math.Abs(Float(v)))
	default:
		digits = Pad(new(big.Int).Abs(Widen(v)).Text(base), "0", '>', f.minDigits)
		if base != 10 {
			if groupSize = 4; f.alternate {
				prefix = "0" + string(f.verb)
			}
		}
	}
	if strings.IndexByte("XEFG", f.verb) >= 0 {
		digits = strings.ToUpper(digits)
	}
	if f.group != 0 {
		digits = grouped(digits, f.group, groupSize)
	}
	if negative {
		prefix = "-" + prefix
	} else if f.sign == '+' || f.sign == ' ' {
		prefix = string(f.sign) + prefix
	}
	if f.align == '=' {
		return prefix + Pad(digits, f.fill, '>', f.width-len(prefix))
	}
	return Pad(prefix+digits, f.fill, f.align, f.width)
}

func (f spec) float(x float64) string {
	if math.IsNaN(x-x) || f.verb == 0 && f.precision < 0 {
		return Repr(x)
	}
	precision := f.precision
	if precision < 0 {
		precision = 6
	}
	switch f.verb {
	case '%':
		return strconv.FormatFloat(x*100, 'f', precision, 64) + "%"
	case 'f', 'F':
		return strconv.FormatFloat(x, 'f', precision, 64)
	case 'e', 'E':
		return strconv.FormatFloat(x, 'e', precision, 64)
	}
	precision = max(precision, 1)
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(x, 'e', precision-1, 64), "e")
	exponent, _ := strconv.Atoi(power)
	if exponent < -4 || exponent >= precision || f.verb == 0 && exponent == precision-1 {
		return f.withoutZeros(mantissa) + "e" + power
	}
	text := f.withoutZeros(strconv.FormatFloat(x, 'f', precision-1-exponent, 64))
	if f.verb == 0 && !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (f spec) withoutZeros(number string) string {
	if f.alternate || !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

func grouped(digits string, separator byte, size int) string {
	end := len(digits)
	if size == 3 {
		end -= len(strings.TrimLeft(digits, "0123456789"))
	}
	for end -= size; end > 0; end -= size {
		digits = digits[:end] + string(separator) + digits[end:]
	}
	return digits
}
