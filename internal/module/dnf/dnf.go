// Package dnf manages the packages and package sources of Red Hat's distributions and their relatives.
package dnf

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		Module(),
		module.Define(keySpec, remote.KeepChanged(runKey)),
		module.Define(repositorySpec, remote.KeepChanged(runRepository)),
	}
}

// Module returns the dnf module.
func Module() *module.Module { return module.Define(dnfSpec, remote.KeepChanged(runDnf)) }

var dnfSpec = module.Spec{
	Name: "dnf", Aliases: []string{"yum", "dnf5"}, Check: true,
	Summary: "Install, upgrade or remove RPM packages.",
	Notes: "It runs the host's dnf, or else dnf5 or yum. When the packages are as wanted, it asks only rpm. Returns the changes in `results`. " +
		"Run against dnf 4.14 and rpm 4.18 on Debian 12; not on Red Hat's own distributions, with dnf5 or yum, or with groups and modules.",
	Example: `- dnf:
    name: [socat, conntrack-tools]
    state: present`,
}

type dnfArgs struct {
	Names           []string `arg:"name,pkg" doc:"Packages, provided names, @groups, or the paths or URLs of files."`
	State           string   `arg:"state" choices:"present,installed,latest,absent,removed" doc:"present by default. latest with the name * upgrades everything."`
	List            string   `arg:"list" doc:"Only list: installed, available, updates, or a package."`
	UpdateCache     bool     `arg:"update_cache,expire-cache" doc:"Fetch the metadata afresh."`
	CacheOnly       bool     `arg:"cacheonly" doc:"Fetch no metadata."`
	UpdateOnly      bool     `arg:"update_only" doc:"With latest, pass over packages that are not installed."`
	Security        bool     `arg:"security" doc:"With latest, take only security updates."`
	Bugfix          bool     `arg:"bugfix" doc:"With latest, take only bug fixes."`
	Autoremove      bool     `arg:"autoremove" doc:"Remove packages that nothing needs any more."`
	AllowDowngrade  bool     `arg:"allow_downgrade" doc:"Accept an older version than the installed one."`
	AllowErasing    bool     `arg:"allowerasing" doc:"Remove packages that are in the way."`
	SkipBroken      bool     `arg:"skip_broken" doc:"Pass over packages that cannot be installed."`
	Best            *bool    `arg:"best" doc:"Insist on the newest version."`
	NoBest          *bool    `arg:"nobest" doc:"The opposite of best."`
	WeakDeps        bool     `arg:"install_weak_deps" default:"true" doc:"Install recommended packages."`
	EnableRepo      []string `arg:"enablerepo" doc:"Repositories to use for this task."`
	DisableRepo     []string `arg:"disablerepo" doc:"Repositories to leave out."`
	EnablePlugin    []string `arg:"enable_plugin" doc:"Plug-ins to use for this task."`
	DisablePlugin   []string `arg:"disable_plugin" doc:"Plug-ins to leave out."`
	Exclude         []string `arg:"exclude" doc:"Packages to leave out."`
	DisableExcludes string   `arg:"disable_excludes" doc:"all, main or a repository whose exclusions do not apply."`
	NoGPGCheck      bool     `arg:"disable_gpg_check" doc:"Accept packages without a valid signature."`
	SSLVerify       bool     `arg:"sslverify" default:"true" doc:"Check the repositories' certificates."`
	ValidateCerts   bool     `arg:"validate_certs" default:"true" doc:"false is sslverify: false, if a name is a URL."`
	ConfFile        string   `arg:"conf_file" doc:"dnf's configuration file."`
	InstallRoot     string   `arg:"installroot" default:"/" doc:"The root to install in."`
	ReleaseVer      string   `arg:"releasever" doc:"The distribution's release."`
	DownloadOnly    bool     `arg:"download_only" doc:"Fetch the packages without installing them."`
	DownloadDir     string   `arg:"download_dir" doc:"Where download_only puts them."`
	LockTimeout     int      `arg:"lock_timeout" default:"300" doc:"Seconds to wait for another process's lock."`
	Backend         string   `arg:"use_backend" choices:"auto,dnf,dnf4,dnf5,yum,yum4" default:"auto" doc:"dnf5 insists on that program."`
}

// names splits items with commas in them, as roles write.
func (a *dnfArgs) names() (names []string) {
	for name := range strings.SplitSeq(strings.Join(a.Names, ","), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (a *dnfArgs) removes() bool {
	return a.State == "absent" || a.State == "removed" || a.State == "" && a.Autoremove && len(a.Names) == 0
}

func (a *dnfArgs) options(program string) tool.Words {
	command := tool.Words{program, "--setopt=exit_on_lock=True", "--setopt=install_weak_deps=" + strconv.FormatBool(a.WeakDeps),
		"--setopt=clean_requirements_on_remove=" + strconv.FormatBool(a.Autoremove)}
	for _, list := range []struct {
		option string
		values []string
	}{
		{"disablerepo", a.DisableRepo}, {"enablerepo", a.EnableRepo}, {"disableplugin", a.DisablePlugin}, {"enableplugin", a.EnablePlugin},
		{"exclude", a.Exclude}, {"disableexcludes", []string{a.DisableExcludes}}, {"config", []string{a.ConfFile}}, {"releasever", []string{a.ReleaseVer}},
	} {
		for _, v := range list.values {
			command.If(strings.TrimSpace(v) != "", "--"+list.option+"="+strings.TrimSpace(v))
		}
	}
	command.If(a.InstallRoot != "/", "--installroot="+a.InstallRoot)
	command.If(a.CacheOnly, "--cacheonly")
	command.If(a.NoGPGCheck, "--nogpgcheck")
	command.If(!a.NoGPGCheck, "--setopt=localpkg_gpgcheck=True")
	command.If(!a.SSLVerify || !a.ValidateCerts && strings.Contains(strings.Join(a.Names, ""), "://"), "--setopt=sslverify=False")
	command.If(a.SkipBroken, "--setopt=strict=False")
	command.If(a.Best != nil && *a.Best || a.NoBest != nil && !*a.NoBest, "--setopt=best=True")
	command.If(a.Best != nil && !*a.Best || a.NoBest != nil && *a.NoBest, "--setopt=best=False")
	return command
}

// step is one dnf command: its verb, then its own options and operands.
type step = tool.Words

// plan returns the commands for the names, given which of them are installed.
func (a *dnfArgs) plan(names []string, installed map[string]bool) (steps []step) {
	var missing, present []string
	for _, name := range names {
		group := strings.HasPrefix(name, "@")
		if installed[name] || group && (a.removes() || a.State == "latest") {
			present = append(present, name)
		}
		if !installed[name] && (name != "*" || a.State != "latest") {
			missing = append(missing, name)
		}
	}
	if a.removes() {
		if len(present) > 0 {
			steps = append(steps, append(step{"remove"}, present...))
		}
		if a.Autoremove {
			steps = append(steps, step{"autoremove"})
		}
		return steps
	}
	var options tool.Words
	options.If(a.AllowErasing, "--allowerasing")
	options.If(a.DownloadOnly, "--downloadonly")
	options.If(a.DownloadOnly && a.DownloadDir != "", "--destdir="+a.DownloadDir)
	if len(missing) > 0 && (!a.UpdateOnly || a.State != "latest") {
		steps = append(steps, slices.Concat([]string{"install"}, options, missing))
	}
	if a.State != "latest" || len(present) == 0 {
		return steps
	}
	options.If(a.Security, "--security")
	options.If(a.Bugfix, "--bugfix")
	if slices.Contains(names, "*") {
		present = nil
	}
	return append(steps, slices.Concat([]string{"upgrade"}, options, present))
}

func runDnf(ctx context.Context, task *module.Task, a *dnfArgs) (module.Result, error) {
	names := a.names()
	switch {
	case a.List != "" && len(names) > 0:
		return module.Result{}, errors.New(`give "name" or "list", not both`)
	case a.Best != nil && a.NoBest != nil:
		return module.Result{}, errors.New(`give "best" or "nobest", not both`)
	case a.Autoremove && !a.removes():
		return module.Result{}, errors.New("autoremove is for use alone, or with the state absent")
	case a.State != "latest" && slices.Contains(names, "*"):
		return module.Result{}, errors.New("the name * is only for the state latest")
	}
	if err := tool.Operand("name", names...); err != nil {
		return module.Result{}, err
	}
	t, err := begin(ctx, task, a, names)
	if err != nil {
		return module.Result{}, err
	}
	if a.UpdateCache {
		if err := tool.Do(ctx, task, "fetch the metadata", t.command("-y", "makecache", "--refresh")); err != nil {
			return module.Result{}, err
		}
	}
	if a.List != "" {
		return t.list(ctx)
	}
	if names, err = t.withoutDowngrades(ctx, names); err != nil {
		return module.Result{}, err
	}
	return t.run(ctx, a.plan(names, t.installed))
}
