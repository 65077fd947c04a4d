package inventory

import (
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
)

const (
	groupVarsDir = "group_vars"
	hostVarsDir  = "host_vars"
)

type mergedVars struct {
	playbookDirs []string
	vars         *value.Map
}

// VarsDirs returns the group_vars and host_vars folders beside the sources. They need not exist.
func (inv *Inventory) VarsDirs() []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	var dirs []string
	for _, dir := range inv.sourceDirs {
		dirs = append(dirs, filepath.Join(dir, groupVarsDir), filepath.Join(dir, hostVarsDir))
	}
	return dirs
}

// Sources returns the files that the hosts came from.
func (inv *Inventory) Sources() []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	var sources []string
	for _, h := range inv.hostOrder {
		if h.source != "" && !slices.Contains(sources, h.source) {
			sources = append(sources, h.source)
		}
	}
	return sources
}

// Vars returns a host's raw variables, from the inventory and from the group_vars and host_vars beside its
// sources and in playbookDirs. Each file is read once, so reader must be the same at every call.
// A name that is not in the inventory, such as a delegate's, has the variables of "all".
func (inv *Inventory) Vars(name string, playbookDirs []string, reader yamlfile.Reader) (*value.Map, error) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if cached, ok := inv.derived.vars[name]; ok && slices.Equal(cached.playbookDirs, playbookDirs) {
		return cached.vars, nil
	}
	if inv.derived.vars == nil {
		inv.derived.vars = map[string]mergedVars{}
	}
	h, _ := inv.find(name)
	vars, err := inv.merge(h, slices.Concat(inv.sourceDirs, playbookDirs), reader)
	if err == nil {
		inv.derived.vars[name] = mergedVars{slices.Clone(playbookDirs), vars}
	}
	return vars, err
}

func (inv *Inventory) merge(h *host, dirs []string, reader yamlfile.Reader) (vars *value.Map, err error) {
	vars = &value.Map{}
	addFiles := func(kind string, names ...string) {
		for _, dir := range dirs {
			for i := 0; err == nil && i < len(names); i++ {
				var more *value.Map
				more, err = inv.files.read(reader, filepath.Join(dir, kind), names[i])
				vars.Update(more)
			}
		}
	}

	groups := inv.groupsOf(h)
	names := make([]string, len(groups))
	vars.Update(inv.groups[All].vars)
	for i, g := range groups {
		names[i] = g.name
		vars.Update(g.vars)
	}
	addFiles(groupVarsDir, All)
	addFiles(groupVarsDir, names...)
	vars.Update(h.origin(inv.hosts[h.name] == h))
	vars.Update(h.vars)
	addFiles(hostVarsDir, h.name)
	if err != nil {
		return nil, err
	}
	vars.Set("inventory_hostname", h.name)
	vars.Set("inventory_hostname_short", shortName(h.name))
	vars.Set("group_names", sortedNames(groups))
	return vars, nil
}

func (h *host) origin(listed bool) *value.Map {
	switch {
	case h.implicit || !listed:
		return nil
	case h.source == "":
		return value.NewMap("inventory_file", nil, "inventory_dir", nil)
	case !filepath.IsAbs(h.source):
		return value.NewMap("inventory_file", h.source, "inventory_dir", nil)
	}
	return value.NewMap("inventory_file", h.source, "inventory_dir", filepath.Dir(h.source))
}

func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err != nil {
		name, _, _ = strings.Cut(name, ".")
	}
	return name
}

// varsFiles holds, by folder, the names that may have variables there, and these once they are read.
// One listing spares thousands of hosts a search each.
type varsFiles map[string]map[string]*namedVars

type namedVars struct {
	read bool
	vars *value.Map
}

func (f *varsFiles) read(reader yamlfile.Reader, dir, name string) (*value.Map, error) {
	names, listed := (*f)[dir]
	if !listed {
		entries, err := reader.Files.ReadDir(dir)
		if errors.Is(err, syscall.ENOTDIR) {
			reader.Warnf("%s is not read, because it is not a folder", dir)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		names = map[string]*namedVars{}
		for _, entry := range entries {
			names[entry.Name()] = &namedVars{}
			names[strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))] = &namedVars{}
		}
		if *f == nil {
			*f = varsFiles{}
		}
		(*f)[dir] = names
	}
	named := names[name]
	if named == nil {
		return nil, nil
	}
	if !named.read {
		vars, err := reader.ReadVarsNamed(dir, name)
		if err != nil {
			return nil, err
		}
		*named = namedVars{true, vars}
	}
	return named.vars, nil
}
