package lookup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"kk.dev/kk/internal/ansiblecfg"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

type envOptions struct {
	Default value.Value `arg:"default"`
}

func env(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(term string, options *envOptions) (value.List, error) {
		words := strings.Fields(term)
		if len(words) == 0 {
			return nil, errNoKey
		}
		if text, ok := os.LookupEnv(words[0]); ok {
			return value.List{text}, nil
		}
		if options.Default == nil {
			return value.List{""}, nil
		}
		return value.List{options.Default}, nil
	})
}

type configOptions struct {
	OnMissing string `arg:"on_missing" default:"error" choices:"error,warn,skip"`
}

func config(_ context.Context, c *call) (value.List, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	loaded, err := ansiblecfg.Load(dir, os.Getenv)
	if err != nil {
		return nil, err
	}
	known := settings(loaded)
	return eachText(c, func(name string, options *configOptions) (value.List, error) {
		if v, ok := known.Get(name); ok {
			return value.List{v}, nil
		}
		problem := fmt.Errorf("kk has no setting %q%s", name,
			cmp.Or(suggest.Hint(name, known.Names()), "; it has "+strings.Join(known.Names(), ", ")))
		switch options.OnMissing {
		case "error":
			return nil, problem
		case "warn":
			c.warn(problem.Error())
		}
		return nil, nil
	})
}

// settings gives the configuration under Ansible's names, with Ansible's defaults.
func settings(c *ansiblecfg.Config) *value.Map {
	return value.NewMap(
		"CONFIG_FILE", orNone(c.File),
		"DEFAULT_BECOME", c.Become,
		"DEFAULT_BECOME_METHOD", cmp.Or(c.BecomeMethod, "sudo"),
		"DEFAULT_BECOME_USER", cmp.Or(c.BecomeUser, "root"),
		"DEFAULT_FORCE_HANDLERS", c.ForceHandlers,
		"DEFAULT_FORKS", cmp.Or(c.Forks, 5),
		"DEFAULT_GATHERING", cmp.Or(c.Gathering, "implicit"),
		"DEFAULT_HOST_LIST", c.Inventory,
		"DEFAULT_PRIVATE_KEY_FILE", orNone(c.PrivateKeyFile),
		"DEFAULT_REMOTE_PORT", orNone(c.RemotePort),
		"DEFAULT_REMOTE_USER", orNone(c.RemoteUser),
		"DEFAULT_ROLES_PATH", c.RolesPath,
		"DEFAULT_TIMEOUT", cmp.Or(int(c.Timeout.Seconds()), 10),
		"DEFAULT_TRANSPORT", cmp.Or(c.Connection, "ssh"),
		"DEFAULT_VAULT_PASSWORD_FILE", orNone(c.VaultPasswordFile),
	)
}

func orNone[T comparable](v T) value.Value {
	var zero T
	if v == zero {
		return nil
	}
	return v
}
