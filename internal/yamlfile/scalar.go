package yamlfile

import (
	"encoding/base64"
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"kk.dev/kk/internal/value"
)

// maxNumberLength keeps the conversion of a number, which is quadratic, quick. Longer ones stay text.
const maxNumberLength = 4300

var (
	intSyntax = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	})
	floatSyntax = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	})
)

func (b *builder) scalar(n *yaml.Node, tag string) (value.Value, error) {
	switch tag {
	case "":
		if n.Style == 0 {
			return b.plain(n), nil
		}
		return b.text(n.Value, textLine(n)), nil
	case "!!str", "!!timestamp":
		return b.text(n.Value, textLine(n)), nil
	case "!!null":
		return nil, nil
	case "!!bool":
		if truth, ok := toBool(strings.ToLower(n.Value)); ok {
			return truth, nil
		}
	case "!!int":
		if number, ok := toInt(n.Value); ok {
			return number, nil
		}
	case "!!float":
		if number, ok := toFloat(n.Value); ok {
			return number, nil
		}
	case "!!binary":
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), "")); err == nil {
			return string(data), nil
		}
	}
	return nil, b.badTag(n)
}

// textLine skips the line of a block's | or >.
func textLine(n *yaml.Node) int {
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return n.Line + 1
	}
	return n.Line
}

// plain gives an unquoted scalar the type that its spelling implies. A date stays text.
func (b *builder) plain(n *yaml.Node) value.Value {
	text := n.Value
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	}
	if truth, ok := toBool(text); ok {
		return truth
	}
	if strings.IndexByte("+-.0123456789", text[0]) >= 0 {
		if number, ok := toInt(text); ok {
			return number
		}
		if number, ok := toFloat(text); ok && floatSyntax().MatchString(text) {
			return number
		}
	}
	if b.pythonJSON {
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return number
		}
	}
	return b.text(text, textLine(n))
}

func toBool(text string) (truth, ok bool) {
	switch text {
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, true
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// toInt gives an int64, or the decimal digits of a number too large for one, so that it still renders right.
func toInt(text string) (value.Value, bool) {
	if len(text) > maxNumberLength || !intSyntax().MatchString(text) {
		return nil, false
	}
	places := strings.Split(strings.TrimLeft(strings.ReplaceAll(text, "_", ""), "+-"), ":")
	number, ok := new(big.Int).SetString(places[0], 0)
	if !ok {
		return nil, false
	}
	for _, place := range places[1:] {
		sixtieths, _ := strconv.ParseInt(place, 10, 64)
		number.Mul(number, big.NewInt(60)).Add(number, big.NewInt(sixtieths))
	}
	if text[0] == '-' {
		number.Neg(number)
	}
	if !number.IsInt64() {
		return number.String(), true
	}
	return number.Int64(), true
}

func toFloat(text string) (float64, bool) {
	digits, negative := strings.CutPrefix(strings.ToLower(strings.ReplaceAll(text, "_", "")), "-")
	var number float64
	switch digits = strings.TrimPrefix(digits, "+"); digits {
	case ".inf":
		number = math.Inf(1)
	case ".nan":
		number = math.NaN()
	default:
		for place := range strings.SplitSeq(digits, ":") {
			part, err := strconv.ParseFloat(place, 64)
			if err != nil && !errors.Is(err, strconv.ErrRange) {
				return 0, false
			}
			number = number*60 + part
		}
	}
	if negative {
		number = -number
	}
	return number, true
}
