package lookup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/kv"
	"kk.dev/kk/internal/value"
)

type sequenceOptions struct {
	Start  int    `arg:"start" default:"1"`
	End    *int   `arg:"end"`
	Count  *int   `arg:"count"`
	Stride int    `arg:"stride" default:"1"`
	Format string `arg:"format" default:"%d"`
}

// shorthand is [start-]end[/stride][:format].
var shorthand = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?P<start>\w+)-)?(?P<end>\w+)(?:/(?P<stride>\w+))?(?::(?P<format>.+))?$`)
})

func sequence(_ context.Context, c *call) (results value.List, err error) {
	terms := c.terms
	if len(terms) == 0 && c.options.Len() > 0 {
		terms = value.List{""}
	}
	for _, term := range terms {
		inline, err := parseSequence(value.String(term))
		if err != nil {
			return nil, err
		}
		options, err := decode[sequenceOptions](c.options, inline)
		if err != nil {
			return nil, err
		}
		numbers, err := options.generate()
		if err != nil {
			return nil, err
		}
		results = append(results, numbers...)
	}
	return results, nil
}

func parseSequence(term string) (*value.Map, error) {
	if groups := shorthand().FindStringSubmatch(strings.TrimSpace(term)); groups != nil {
		options := value.NewMap()
		for i, name := range shorthand().SubexpNames() {
			if name != "" && groups[i] != "" {
				options.Set(name, groups[i])
			}
		}
		return options, nil
	}
	options, rest, err := kv.ParseData(term, value.Pos{}, nil)
	if err == nil && strings.TrimSpace(rest) != "" {
		err = fmt.Errorf("%q is neither key=value nor [start-]end[/stride][:format]", rest)
	}
	return options, err
}

func (o *sequenceOptions) last() (int, error) {
	for _, n := range []*int{&o.Start, o.End, o.Count, &o.Stride} {
		if n != nil && (*n > 1<<53 || *n < -1<<53) {
			return 0, fmt.Errorf("%d is too large", *n)
		}
	}
	switch {
	case (o.End == nil) == (o.Count == nil):
		return 0, errors.New("it needs either end or count, and not both")
	case o.End != nil:
		return *o.End, nil
	case *o.Count < 0:
		return 0, errors.New("count cannot be negative")
	case *o.Count > maxItems || max(o.Stride, -o.Stride) > 1<<40:
		return 0, errTooMany
	}
	// With a negative stride this overshoots, exactly as Ansible does.
	return o.Start + *o.Count*o.Stride - 1, nil
}

func (o *sequenceOptions) generate() (texts value.List, err error) {
	last, err := o.last()
	switch {
	case err != nil || o.Stride == 0 || o.Count != nil && *o.Count == 0:
		return nil, err
	case o.Stride > 0 && last < o.Start:
		return nil, fmt.Errorf("to count down from %d to %d, stride must be negative", o.Start, last)
	case o.Stride < 0 && last > o.Start:
		return nil, fmt.Errorf("to count up from %d to %d, stride must be positive", o.Start, last)
	case strings.Count(o.Format, "%") != 1:
		return nil, fmt.Errorf("the format %q must hold one %%, as in web%%02d", o.Format)
	case (last-o.Start)/o.Stride >= maxItems:
		return nil, errTooMany
	}
	size := 0
	for i := range (last-o.Start)/o.Stride + 1 {
		text, err := python(func() string { return py.Percent(o.Format, int64(o.Start+i*o.Stride)) })
		if size += len(text); err == nil && size > py.MaxText {
			err = fmt.Errorf("it gives more than the limit of %d MiB of text", py.MaxText>>20)
		}
		if err != nil {
			return nil, fmt.Errorf("the format %q: %w", o.Format, err)
		}
		texts = append(texts, text)
	}
	return texts, nil
}
