package apt

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var aptSpec = module.Spec{
	Name: "apt", Check: true,
	Summary: "Install, upgrade or remove Debian packages.",
	Notes: "It always uses apt-get, and needs neither aptitude nor Python. When the packages are as wanted, it asks only dpkg. " +
		"`lock_timeout` is 300 by default, where Ansible's is 60, and covers all of apt's locks. An update in which any source cannot be fetched is a failure. " +
		"Run against apt 2.6 on Debian 12; `build-dep` was not run.",
	Example: `- apt:
    name: [socat, conntrack, "chrony>=4.3"]
    update_cache: true
    cache_valid_time: 3600`,
}

type aptArgs struct {
	Names   []string `arg:"name,package,pkg" doc:"Packages, as NAME, NAME=VERSION or NAME>=VERSION. Names and exact versions may hold wildcards."`
	State   string   `arg:"state" choices:"present,latest,absent,build-dep,fixed" default:"present" doc:"latest with the name * upgrades everything."`
	Deb     string   `arg:"deb" doc:"A package file on the host, or its URL."`
	Upgrade string   `arg:"upgrade" choices:"no,yes,safe,full,dist" default:"no" doc:"Upgrade everything; full and dist may also remove packages."`
	Update  bool     `arg:"update_cache,update-cache" doc:"Fetch the package lists first."`
	Valid   int      `arg:"cache_valid_time" doc:"Fetch the package lists if they are older than this many seconds."`
	retryArgs
	Purge           bool   `arg:"purge" doc:"Remove configuration files too."`
	Autoremove      bool   `arg:"autoremove" doc:"Remove packages that nothing needs any more."`
	Autoclean       bool   `arg:"autoclean" doc:"Delete downloaded packages that can no longer be fetched."`
	Clean           bool   `arg:"clean" doc:"Delete all downloaded packages."`
	Release         string `arg:"default_release,default-release" doc:"The release to prefer."`
	Recommends      *bool  `arg:"install_recommends,install-recommends" doc:"Install recommended packages; by default as the host is set up."`
	OnlyUpgrade     bool   `arg:"only_upgrade" doc:"Pass over packages that are not installed."`
	NoRemove        bool   `arg:"fail_on_autoremove" doc:"Fail rather than remove a package to install another."`
	Unauthenticated bool   `arg:"allow_unauthenticated,allow-unauthenticated" doc:"Accept packages without a valid signature."`
	Downgrade       bool   `arg:"allow_downgrade,allow-downgrade,allow_downgrades,allow-downgrades" doc:"Accept an older version than the installed one."`
	ChangeHeld      bool   `arg:"allow_change_held_packages" doc:"Change packages that are on hold."`
	Force           bool   `arg:"force" doc:"All three allow_ arguments, and essential packages may be removed."`
	DpkgOptions     string `arg:"dpkg_options" default:"force-confdef,force-confold" doc:"dpkg's long options, without their dashes."`
	Policy          *int   `arg:"policy_rc_d" doc:"The exit code of policy-rc.d meanwhile; 101 keeps services from starting."`
	LockTimeout     int    `arg:"lock_timeout" default:"300" doc:"Seconds to wait for another process's lock."`
	ForceAptGet     bool   `arg:"force_apt_get" doc:"Always so."`
	InstallDeps     bool   `arg:"auto_install_module_deps" doc:"There is nothing to install."`
}

// job is one apt task.
type job struct {
	*aptArgs
	task   *module.Task
	state  *hostState
	result module.Result
}

func runApt(ctx context.Context, task *module.Task, a *aptArgs) (module.Result, error) {
	everything := a.State == "latest" && slices.Contains(a.Names, "*")
	specs, err := parseSpecs(a.Names)
	switch upgrades := a.Upgrade != "no"; {
	case err != nil:
		return module.Result{}, err
	case a.Deb != "" && (upgrades || len(specs) > 0), upgrades && len(specs) > 0:
		return module.Result{}, errors.New(`give only one of "name", "deb" and "upgrade"`)
	case a.Deb != "" && a.State != "present":
		return module.Result{}, errors.New("deb is only for the state present")
	case everything && len(specs) > 1, !everything && slices.Contains(a.Names, "*"):
		return module.Result{}, errors.New("the name * is only for the state latest, and must be the only name")
	}
	j := &job{aptArgs: a, task: task, result: module.Result{Data: value.NewMap()}}
	if j.state, err = readState(ctx, task); err != nil {
		return module.Result{}, err
	}
	idle := len(specs) == 0 && a.Deb == "" && a.Upgrade == "no"
	if err := j.tendCache(ctx, idle); err != nil {
		return module.Result{}, err
	}
	switch {
	case a.Upgrade == "dist" || a.Upgrade == "full":
		err = j.aptGet(ctx, "dist-upgrade")
	case a.Upgrade != "no" || everything:
		err = j.aptGet(ctx, "upgrade", "--with-new-pkgs")
	case a.Deb != "":
		err = j.installFiles(ctx)
	case a.State == "fixed":
		err = j.aptGet(ctx, "install", append([]string{"--fix-broken"}, a.Names...)...)
	case idle:
		err = j.tidy(ctx)
	case a.State == "build-dep":
		err = j.aptGet(ctx, "build-dep", a.Names...)
	case a.State == "absent":
		if names := j.state.removals(specs, a.Purge); len(names) > 0 {
			err = j.aptGet(ctx, "remove", names...)
		}
	default:
		err = j.install(ctx, specs)
	}
	return j.result, err
}

// tendCache cleans and updates as asked. That counts as a change only if the task has nothing else to do.
func (j *job) tendCache(ctx context.Context, idle bool) error {
	if j.Clean && !j.task.Check {
		if err := tool.Do(ctx, j.task, "clean apt's cache", patiently("apt-get clean", j.LockTimeout)); err != nil {
			return err
		}
	}
	updated, stamp := false, j.state.cacheTime
	if j.Update && j.Valid == 0 || j.Valid > 0 && stamp+int64(j.Valid) < j.state.now {
		if updated = true; !j.task.Check {
			var err error
			if stamp, err = j.update(ctx, j.task, j.LockTimeout); err != nil {
				return err
			}
			updated = stamp != j.state.cacheTime
		}
	}
	j.result.Changed = idle && (updated || j.Clean)
	j.result.Data.Update(value.NewMap("cache_updated", updated, "cache_update_time", stamp))
	return nil
}

func (j *job) tidy(ctx context.Context) error {
	if j.Autoclean {
		if err := j.aptGet(ctx, "autoclean"); err != nil || j.result.Failed {
			return err
		}
	}
	if j.Autoremove {
		return j.aptGet(ctx, "autoremove")
	}
	return nil
}

func (j *job) install(ctx context.Context, specs []spec) error {
	specs, err := j.expand(ctx, specs)
	if err != nil {
		return err
	}
	var open []spec
	var automatic []string
	query := tool.Words{"apt-cache", "policy"}
	query.If(j.Release != "", "--target-release="+j.Release)
	for _, s := range specs {
		s.name = j.state.canonical(s.name)
		has := j.state.installed(s.name)
		if has != nil && has.automatic {
			automatic = append(automatic, s.name)
		}
		if has == nil && !j.OnlyUpgrade || has != nil && (j.State == "latest" || !s.accepts(has.version) || hasWildcard(s.version)) {
			open, query = append(open, s), append(query, s.name)
		}
	}
	if len(open) > 0 {
		out, err := tool.Run(ctx, j.task, query.Line())
		if err = errors.Join(err, out.Err("ask apt about the packages")); err != nil {
			return err
		}
		operands, err := j.state.choose(open, parsePolicy(out.Stdout))
		if err == nil && len(operands) > 0 {
			err = j.aptGet(ctx, "install", operands...)
		}
		if err != nil || j.result.Failed {
			return err
		}
	}
	if len(automatic) == 0 || j.task.Check {
		return nil
	}
	// A package that was asked for by name must survive a later autoremove.
	return tool.Do(ctx, j.task, "mark packages as wanted", patiently(tool.Words{"apt-mark", "manual"}.Line(automatic...), j.LockTimeout))
}

// expand replaces each name with a wildcard by the names that apt knows.
func (j *job) expand(ctx context.Context, specs []spec) (expanded []spec, err error) {
	for _, s := range specs {
		if !hasWildcard(s.name) {
			expanded = append(expanded, s)
			continue
		}
		out, err := tool.Run(ctx, j.task, tool.Words{"apt-cache", "pkgnames"}.Line(s.name[:strings.IndexAny(s.name, wildcards)]))
		if err = errors.Join(err, out.Err("list the packages")); err != nil {
			return nil, err
		}
		names := slices.DeleteFunc(tool.Lines(out.Stdout), func(name string) bool { return !matches(s.name, name) })
		if len(names) == 0 {
			return nil, noPackage(s.name)
		}
		for _, name := range slices.Sorted(slices.Values(names)) {
			expanded = append(expanded, spec{name, s.operator, s.version})
		}
	}
	return expanded, nil
}
