package library

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

func numberFilters() table {
	return table{
		"int": py.Def("default? base?", toInt),
		"float": py.Def("default?", func(c *py.Call) py.Value {
			if f, ok := py.ToFloat(c.Self); ok {
				return f
			}
			return c.Or("default", 0.0)
		}),
		"abs": py.Def("", func(c *py.Call) py.Value {
			if span, ok := c.Self.(py.Duration); ok {
				return max(span, -span)
			} else if math.Signbit(py.Float(c.Self)) {
				return py.Sign("-", c.Self)
			}
			return py.Sign("+", c.Self)
		}),
		"round": py.Def("precision? method?", round),
		"pow":   py.Def("y", func(c *py.Call) py.Value { return py.Pow(py.Float(c.Self), py.Float(c.Arg("y"))) }),
		"log":   py.Def("base?", logarithm),
		"root": py.Def("base?", func(c *py.Call) py.Value {
			return py.Pow(py.Float(c.Self), py.Float(py.Arithmetic("/", 1.0, c.Or("base", 2.0))))
		}),
		"filesizeformat": py.Def("binary?", fileSize),
		"human_readable": py.Def("isbits? unit?", humanReadable),
		"human_to_bytes": onStr("default_unit? isbits?", humanToBytes),
	}
}

func toInt(c *py.Call) py.Value {
	switch v := c.Self.(type) {
	case int64, *big.Int:
		return v
	case string:
		if n, ok := py.ParseInt(v, c.Int("base", 10)); ok {
			return n
		}
	}
	if f, ok := py.ToFloat(c.Self); ok && !math.IsNaN(f-f) {
		return py.Truncate(f)
	}
	return c.Or("default", int64(0))
}

func round(c *py.Call) py.Value {
	x, digits := py.Float(c.Self), max(min(c.Int("precision", 0), 300), -300)
	if method := oneOf(c, "method", "common", "ceil", "floor"); method != "common" {
		toWhole := math.Floor
		if method == "ceil" {
			toWhole = math.Ceil
		}
		return py.Float(py.Truncate(toWhole(x*math.Pow10(digits)))) / math.Pow10(digits)
	}
	_, isFloat := c.Self.(float64)
	switch {
	case digits < 0 && isFloat:
		return math.RoundToEven(x/math.Pow10(-digits)) * math.Pow10(-digits)
	case digits < 0:
		return py.Truncate(math.RoundToEven(x/math.Pow10(-digits)) * math.Pow10(-digits))
	case isFloat:
		// Decimal text rounds the exact binary value, as Python does. Scaling would not.
		return py.Must(strconv.ParseFloat(strconv.FormatFloat(x, 'f', digits, 64), 64))
	}
	return py.Sign("+", c.Self)
}

func logarithm(c *py.Call) py.Value {
	x, base := py.Float(c.Self), py.Float(c.Or("base", math.E))
	if x <= 0 || base <= 0 || base == 1 {
		py.Fail("there is no logarithm of %s to the base %s", py.Repr(x), py.Repr(base))
	}
	if base == 10 {
		return py.Log10(x)
	}
	return math.Log(x) / math.Log(base)
}

// magnitudes are the letters of the units from kilo up.
const magnitudes = "KMGTPEZY"

func fileSize(c *py.Call) py.Value {
	size, ok := py.ToFloat(c.Self)
	base, letters, suffix := 1000.0, "k"+magnitudes[1:], "B"
	if c.Flag("binary") {
		base, letters, suffix = 1024, magnitudes, "iB"
	}
	switch {
	case !ok:
		py.Fail("%s is not a number", py.Repr(c.Self))
	case size == 1:
		return "1 Byte"
	case size < base:
		return py.Str(py.Truncate(size)) + " Bytes"
	}
	i := 0
	for size /= base; size >= base && i < len(letters)-1; size /= base {
		i++
	}
	return fmt.Sprintf("%.1f %c%s", size, letters[i], suffix)
}

func humanReadable(c *py.Call) py.Value {
	size, unit, name := py.Float(c.Self), strings.ToUpper(c.Text("unit", "")), "Bytes"
	if c.Flag("isbits") {
		name = "bits"
	}
	for i := len(magnitudes); i > 0; i-- {
		if scale, letter := math.Ldexp(1, 10*i), magnitudes[i-1:i]; unit == letter || unit == "" && size >= scale {
			return fmt.Sprintf("%.2f %s%c", size/scale, letter, name[0])
		}
	}
	return fmt.Sprintf("%.2f %s", size, name)
}

func humanToBytes(c *py.Call, s string) py.Value {
	unit := strings.TrimLeft(s, "0123456789.")
	number, err := strconv.ParseFloat(s[:len(s)-len(unit)], 64)
	if unit = strings.TrimSpace(unit); unit == "" {
		unit = c.Text("default_unit", "B")
	}
	symbol, word := "B", "byte"
	if c.Flag("isbits") {
		symbol, word = "b", "bit"
	}
	for i, prefix := range []string{"", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"} {
		letter := ("B" + magnitudes)[i : i+1]
		if err == nil && (strings.EqualFold(unit, letter) || i > 0 && unit == letter+symbol || strings.EqualFold(unit, prefix+word)) {
			return py.Truncate(math.RoundToEven(math.Ldexp(number, 10*i)))
		}
	}
	return py.Fail("%s is not a size such as 512, 2K or 1.5 G%s", py.Repr(s), symbol)
}
