package py

import (
	"math"
	"math/big"
)

const powPrecision = 192

// Pow is Python's math.pow.
func Pow(x, y float64) float64 {
	result := math.Pow(x, y)
	finite := func(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
	switch {
	case !finite(x) || !finite(y) || result == 0 || x == 0 && y >= 0 || y == 0.5 && x > 0:
		return result
	case !finite(result):
		Fail("%s to the power %s has no finite, real result", Repr(x), Repr(y))
	}
	// math.Pow can be out in the last digit, which shows: the cube root of 27 would be 2.9999999999999996.
	logarithm := ln(math.Abs(x))
	exact, _ := exp(logarithm.Mul(logarithm, wide(y))).Float64()
	return math.Copysign(exact, result)
}

// Log10 is Python's math.log10, for a positive x, to the last digit.
func Log10(x float64) float64 {
	if x == 1 || math.IsInf(x, 0) || math.IsNaN(x) {
		return math.Log10(x)
	}
	result, _ := wide(0).Quo(ln(x), ln(10)).Float64()
	return result
}

// ln takes one step of Newton's method, which doubles the digits of math.Log.
func ln(x float64) *big.Float {
	guess := wide(math.Log(x))
	better := wide(0).Quo(wide(x), exp(guess))
	return better.Sub(better, wide(1)).Add(better, guess)
}

func wide(f float64) *big.Float { return big.NewFloat(f).SetPrec(powPrecision) }

// exp sums the series for a small fraction of x, and squares its way back.
func exp(x *big.Float) *big.Float {
	const halvings, terms = 24, 12
	small, sum := wide(0).SetMantExp(x, -halvings), wide(1)
	for n := terms; n > 0; n-- {
		sum.Mul(sum, small).Quo(sum, wide(float64(n))).Add(sum, wide(1))
	}
	for range halvings {
		sum.Mul(sum, sum)
	}
	return sum
}
