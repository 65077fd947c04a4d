// Package ansiblecfg reads the settings of ansible.cfg and the ANSIBLE_* variables.
package ansiblecfg

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

const (
	fileName  = "ansible.cfg"
	systemDir = "/etc/ansible"
)

// Config holds the settings that kk honours. A zero field was not set. Paths are absolute. Flags outrank all of it.
type Config struct {
	// File is the ansible.cfg that was read, if any.
	File string
	// Warnings tell of settings that kk does not honour. Show them.
	Warnings []string

	// These default to those of Ansible's usual places that exist.
	Inventory, RolesPath, CollectionsPath []string
	Forks                                 int
	Gathering                             string
	ForceHandlers, Diff                   bool
	Tags, SkipTags                        []string

	Connection, RemoteUser string
	RemotePort             int
	Timeout                time.Duration
	PrivateKeyFile         string
	// SSHArgs is ssh_args, ssh_common_args and ssh_extra_args together.
	SSHArgs                string
	AskPass                bool
	ConnectionPasswordFile string

	Become, BecomeAskPass                            bool
	BecomeUser, BecomeMethod, BecomeFlags, BecomeExe string
	BecomePasswordFile                               string

	VaultPasswordFile string
	// VaultIDs are as for --vault-id.
	VaultIDs     []string
	AskVaultPass bool

	NoColor, HideOK, HideSkipped bool
}

// Load finds the settings for a command run in dir, an absolute path. getenv is usually os.Getenv.
func Load(dir string, getenv func(string) string) (*Config, error) {
	return load(dir, systemDir, getenv)
}

func load(dir, systemDir string, getenv func(string) string) (*Config, error) {
	c := &Config{}
	environment := place{dir: dir, getenv: getenv}
	if err := c.find(environment, systemDir); err != nil {
		return nil, err
	}
	entries, err := readFile(c.File)
	if err != nil {
		return nil, err
	}
	settings := c.settings()
	for _, s := range settings {
		given, from, where := "", environment, ""
		for _, e := range entries {
			if slices.Contains(strings.Fields(s.keys), e.name()) {
				given, from, where = unquote(e.text), place{filepath.Dir(c.File), getenv}, fmt.Sprintf("%s: %s", e.pos, e.key)
			}
		}
		for name := range strings.FieldsSeq(s.variables) {
			if text := getenv("ANSIBLE_" + name); text != "" {
				given, from, where = text, environment, "$ANSIBLE_"+name
			}
		}
		if given == "" {
			continue
		}
		if strings.Contains(given, " # ") {
			c.Warnings = append(c.Warnings, where+": the # and what follows are part of the value; only ; starts a comment there")
		}
		err := s.apply(given, from)
		if ignored, ok := errors.AsType[notHonoured](err); ok {
			c.Warnings = append(c.Warnings, fmt.Sprintf("%s has no effect: %s", where, ignored))
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
	}
	c.warnOfUnknown(entries, settings)
	if c.Inventory == nil {
		c.Inventory = existing(filepath.Join(systemDir, "hosts"))
	}
	if c.CollectionsPath == nil {
		c.CollectionsPath = existing(environment.path("~/.ansible/collections"), "/usr/share/ansible/collections")
	}
	if c.RolesPath == nil {
		c.RolesPath = existing(environment.path("~/.ansible/roles"), "/usr/share/ansible/roles", filepath.Join(systemDir, "roles"))
	}
	return c, nil
}

func (c *Config) find(environment place, systemDir string) error {
	if named := environment.getenv("ANSIBLE_CONFIG"); named != "" {
		c.File = environment.path(named)
		if info, err := os.Stat(c.File); err != nil {
			c.Warnings = append(c.Warnings, fmt.Sprintf("$ANSIBLE_CONFIG is passed over: %v", err))
		} else {
			if info.IsDir() {
				c.File = filepath.Join(c.File, fileName)
			}
			return nil
		}
	}
	local := filepath.Join(environment.dir, fileName)
	found := existing(local, environment.path("~/."+fileName), filepath.Join(systemDir, fileName))
	if len(found) > 0 && found[0] == local {
		info, err := os.Stat(environment.dir)
		if err != nil {
			return err
		}
		// Anyone could have put it there, and it can name programs to run.
		if info.Mode()&0o002 != 0 {
			c.Warnings = append(c.Warnings, fmt.Sprintf("%s is not read, because anyone can write to its folder; name it in $ANSIBLE_CONFIG to trust it", local))
			found = found[1:]
		}
	}
	if c.File = ""; len(found) > 0 {
		c.File = found[0]
	}
	return nil
}

func existing(paths ...string) (found []string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	return found
}

func (c *Config) warnOfUnknown(entries []entry, settings []setting) {
	keys := map[string][]string{}
	for _, s := range settings {
		for name := range strings.FieldsSeq(s.keys) {
			section, key, _ := strings.Cut(name, ".")
			keys[section] = append(keys[section], key)
		}
	}
	var sections []string
	for section := range keys {
		keys[section] = append(keys[section], strings.Fields(harmlessKeys[section])...)
		sections = append(sections, section)
	}
	slices.Sort(sections)
	for _, e := range entries {
		isHarmless := func(prefix string) bool { return strings.HasPrefix(e.section, prefix) }
		if slices.Contains(keys[e.section], e.key) || slices.ContainsFunc(harmlessSections, isHarmless) {
			continue
		}
		hint := suggest.Hint(e.key, keys[e.section])
		if i := slices.IndexFunc(sections, func(section string) bool { return slices.Contains(keys[section], e.key) }); i >= 0 {
			hint = fmt.Sprintf("; it belongs under [%s]", sections[i])
		}
		c.Warnings = append(c.Warnings, value.Errorf(e.pos, "%s in [%s] is not a setting that kk knows, and has no effect%s", e.key, e.section, hint).Error())
	}
}

// place is what a setting's paths are relative to: the file's folder, or for a variable the working one.
type place struct {
	dir    string
	getenv func(string) string
}

func (p place) path(path string) string {
	path = os.Expand(strings.TrimSpace(path), func(name string) string {
		if text := p.getenv(name); text != "" {
			return text
		}
		return "$" + name
	})
	if home := p.getenv("HOME"); home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}
