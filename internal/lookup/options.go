package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kk.dev/kk/internal/kv"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

var errNoKey = errors.New("the term must start with what to look up")

type noOptions struct{}

// decode fills a struct that is tagged as a module's arguments are. Later layers outrank earlier ones.
func decode[O any](layers ...*value.Map) (options *O, err error) {
	declared := module.Define(module.Spec{Name: "this lookup"}, func(_ context.Context, _ *module.Task, decoded *O) (module.Result, error) {
		options = decoded
		return module.Result{}, nil
	})
	merged := value.NewMap()
	for _, layer := range layers {
		for key, v := range layer.All() {
			arg := declared.Arg(value.String(key))
			if arg == nil {
				return nil, unknownOption(value.String(key), declared.Args)
			}
			merged.Set(arg.Name, v)
		}
	}
	_, err = declared.Run(context.Background(), &module.Task{}, merged)
	return options, err
}

func unknownOption(name string, declared []module.Arg) error {
	if len(declared) == 0 {
		return fmt.Errorf("it takes no options, and was given %q", name)
	}
	var names []string
	for _, arg := range declared {
		names = append(append(names, arg.Name), arg.Aliases...)
	}
	return fmt.Errorf("it has no option %q%s", name, cmp.Or(suggest.Hint(name, names), "; it has "+strings.Join(names, ", ")))
}

// decodeKeyed is decode for a term that holds a key, and then key=value words that outrank the call's options.
func decodeKeyed[O any](c *call, term string) (key string, options *O, err error) {
	inline := value.NewMap()
	if key = term; strings.Contains(term, "=") {
		if inline, key, err = kv.ParseData(term, value.Pos{}, nil); err != nil {
			return "", nil, err
		}
	}
	if key = strings.TrimSpace(key); key == "" {
		return "", nil, errNoKey
	}
	options, err = decode[O](c.options, inline)
	return key, options, err
}
