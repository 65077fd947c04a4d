// Package catalog lists every module that kk has.
package catalog

import (
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/accounts"
	"kk.dev/kk/internal/module/apt"
	"kk.dev/kk/internal/module/command"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/module/dnf"
	"kk.dev/kk/internal/module/facts"
	"kk.dev/kk/internal/module/files"
	"kk.dev/kk/internal/module/git"
	"kk.dev/kk/internal/module/hostconfig"
	"kk.dev/kk/internal/module/node"
	"kk.dev/kk/internal/module/packages"
	"kk.dev/kk/internal/module/security"
	"kk.dev/kk/internal/module/services"
	"kk.dev/kk/internal/module/software"
	"kk.dev/kk/internal/module/system"
	"kk.dev/kk/internal/module/waiting"
	"kk.dev/kk/internal/module/web"
)

// All returns the modules in order of name.
var All = sync.OnceValue(func() []*module.Module {
	modules := slices.Concat(
		accounts.Modules(),
		apt.Modules(),
		command.Modules(),
		control.Modules(),
		dnf.Modules(),
		facts.Modules(),
		files.Modules(),
		git.Modules(),
		hostconfig.Modules(),
		node.Modules(),
		packages.Modules(),
		security.Modules(),
		services.Modules(),
		software.Modules(),
		system.Modules(),
		waiting.Modules(),
		web.Modules(),
	)
	slices.SortFunc(modules, func(a, b *module.Module) int { return strings.Compare(a.Name, b.Name) })
	return modules
})

var byName = sync.OnceValue(func() map[string]*module.Module {
	names := map[string]*module.Module{}
	for _, m := range All() {
		names[m.Name] = m
		for _, alias := range m.Aliases {
			names[alias] = m
		}
	}
	return names
})

// Find returns the module with this name, alias or fully qualified name, or nil.
func Find(name string) *module.Module { return byName()[syntax.ShortName(name)] }

// Names returns every name that Find knows.
func Names() []string {
	var names []string
	for name := range byName() {
		names = append(names, name)
	}
	return names
}
