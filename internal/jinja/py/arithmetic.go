package py

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

// Arithmetic applies one of +, -, *, /, //, % and **.
func Arithmetic(op string, a, b Value) Value {
	if text, ok := a.(string); ok && op == "%" {
		return Percent(text, b)
	}
	x, y := numeric(a), numeric(b)
	var result Value
	switch {
	case x != nil && y != nil:
		if Float(y) == 0 && (op[0] == '/' || op == "%") {
			Fail("division by zero")
		}
		if isFloat(x) || isFloat(y) || op == "/" || op == "**" && Float(y) < 0 {
			return floatArithmetic(op, Float(x), Float(y))
		}
		return intArithmetic(op, x, y)
	case op == "+":
		result = concatenate(a, b)
	case op == "*" && x != nil && !isFloat(x):
		result = repeat(b, Int(x))
	case op == "*" && y != nil && !isFloat(y):
		result = repeat(a, Int(y))
	}
	if result == nil {
		result = timeArithmetic(op, a, b)
	}
	if result == nil {
		Fail("cannot apply %s to '%s' and '%s'%s", op, TypeName(a), TypeName(b), conversionHint(a, b))
	}
	return result
}

// Sign applies a leading - or +.
func Sign(op string, v Value) Value {
	if _, isDuration := v.(Duration); !isDuration && !IsNumber(v) {
		Fail("cannot apply %s to '%s'", op, TypeName(v))
	}
	if op == "-" {
		return Arithmetic("*", v, int64(-1))
	}
	return Arithmetic("*", v, int64(1))
}

// Join returns a and b as one string.
func Join(a, b string) string {
	CheckText(len(a)+len(b), 1)
	return a + b
}

// Repeat is Python's text * count.
func Repeat(text string, count int) string {
	CheckText(count, len(text))
	return strings.Repeat(text, max(count, 0))
}

func concatenate(a, b Value) Value {
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok {
			return Join(x, y)
		}
	case *Seq:
		if y, ok := b.(*Seq); ok && x.Kind == y.Kind && x.Kind != KindRange {
			CheckItems(x.Len()+y.Len(), 1)
			return &Seq{Kind: x.Kind, items: slices.Concat(x.Items(), y.Items())}
		}
	}
	return nil
}

func repeat(v Value, count int) Value {
	if text, ok := v.(string); ok {
		return Repeat(text, count)
	}
	if s, ok := v.(*Seq); ok && s.Kind != KindRange {
		CheckItems(count, s.Len())
		return &Seq{Kind: s.Kind, items: slices.Repeat(s.Items(), max(count, 0))}
	}
	return nil
}

func intArithmetic(op string, a, b Value) Value {
	x, xFits := a.(int64)
	y, yFits := b.(int64)
	if xFits && yFits && x == int64(int32(x)) && y == int64(int32(y)) {
		switch {
		case op == "+":
			return x + y
		case op == "-":
			return x - y
		case op == "*":
			return x * y
		case op == "%" && x >= 0 && y > 0:
			return x % y
		}
	}
	return Narrow(bigArithmetic(op, Widen(a), Widen(b)))
}

func bigArithmetic(op string, x, y *big.Int) *big.Int {
	z := new(big.Int)
	switch op {
	case "+":
		return z.Add(x, y)
	case "-":
		return z.Sub(x, y)
	case "*":
		return z.Mul(x, y)
	case "**":
		if x.BitLen() > 1 && (!y.IsInt64() || y.Int64() > int64(maxIntBits/(x.BitLen()-1))) {
			Refuse("an integer has more than %d bits", maxIntBits)
		}
		return z.Exp(x, y, nil)
	}
	// Python rounds a quotient down, where Go rounds it towards zero.
	quotient, remainder := z.QuoRem(x, y, new(big.Int))
	if remainder.Sign() != 0 && remainder.Sign() != y.Sign() {
		quotient.Sub(quotient, big.NewInt(1))
		remainder.Add(remainder, y)
	}
	if op == "%" {
		return remainder
	}
	return quotient
}

func floatArithmetic(op string, x, y float64) Value {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return Pow(x, y)
	}
	remainder := math.Mod(x, y)
	if remainder == 0 {
		remainder = math.Copysign(0, y)
	} else if remainder < 0 != (y < 0) {
		remainder += y
	}
	if op == "%" {
		return remainder
	}
	return math.Round((x - remainder) / y)
}
