package lookup

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

type varsOptions struct {
	Default value.Value `arg:"default"`
}

func vars(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(name string, options *varsOptions) (value.List, error) {
		raw, defined, err := c.Env.Vars.Lookup(name)
		switch {
		case err != nil:
			return nil, err
		case !defined && options.Default == nil:
			return nil, fmt.Errorf("the variable %q is %w%s", name, jinja.ErrUndefined, suggest.Hint(name, c.Env.Vars.Keys()))
		case !defined:
			return value.List{options.Default}, nil
		}
		resolved, err := c.Env.Resolve(raw)
		return value.List{resolved}, err
	})
}

func varNames(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(term string, _ *noOptions) (value.List, error) {
		pattern, err := pyregexp.Compile(term, 0)
		if err != nil {
			return nil, err
		}
		names, err := matching(c.Env.Vars.Keys(), pattern.Search)
		return listOf(names), err
	})
}

func matching(names []string, match func(string) (*pyregexp.Match, error)) (matched []string, err error) {
	for _, name := range names {
		if found, err := match(name); err != nil {
			return nil, err
		} else if found != nil {
			matched = append(matched, name)
		}
	}
	return matched, nil
}

// inventoryHostnames takes its terms as the parts of one pattern.
func inventoryHostnames(_ context.Context, c *call) (value.List, error) {
	if c.Hosts == nil {
		return nil, errOnlyInTasks
	}
	if _, err := decode[noOptions](c.options); err != nil {
		return nil, err
	}
	var parts []string
	for _, term := range flattenAll(c.terms) {
		parts = append(parts, value.String(term))
	}
	if len(parts) == 0 {
		return nil, nil
	}
	for i, part := range parts {
		// In a pattern that has commas, a colon no longer separates.
		if _, err := netip.ParseAddr(strings.TrimLeft(part, "!&")); err != nil && len(parts) > 1 && !strings.ContainsAny(part, "[~,") {
			parts[i] = strings.ReplaceAll(part, ":", ",")
		}
	}
	hosts, err := c.Hosts(strings.Join(parts, ","))
	return listOf(hosts), err
}
