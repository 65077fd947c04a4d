package system

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

var timezoneSpec = module.Spec{
	Name: "timezone", Aliases: []string{"community.general.timezone"}, Check: true,
	Summary: "Set the host's time zone.",
	Notes: "It uses timedatectl where that works, and otherwise links /etc/localtime; /etc/timezone is kept in step if there is one. " +
		"`name` was run on Debian 12; `hwclock` only against a stand-in for timedatectl.",
	Example: `- timezone:
    name: Europe/Lisbon`,
}

type timezoneArgs struct {
	Name    string `arg:"name" doc:"A zone in /usr/share/zoneinfo."`
	HWClock string `arg:"hwclock,rtc" choices:"local,UTC" doc:"The time that the hardware clock keeps."`
}

const (
	hasTimedatectl = "timedatectl status >/dev/null 2>&1"
	currentZone    = `if [ -L /etc/localtime ]; then l=$(readlink /etc/localtime); echo "${l##*zoneinfo/}"; elif cmp -s /etc/localtime "$f"; then echo "$z"; fi`
	setZone        = `if ` + hasTimedatectl + `; then timedatectl set-timezone "$z"
else ln -sf "$f" /etc/localtime.kk && mv -f /etc/localtime.kk /etc/localtime; fi &&
{ [ ! -f /etc/timezone ] || echo "$z" >/etc/timezone; }`
)

func runTimezone(ctx context.Context, task *module.Task, a *timezoneArgs) (module.Result, error) {
	if a.Name == "" && a.HWClock == "" {
		return module.Result{}, errors.New(`timezone needs "name" or "hwclock"`)
	}
	file := "/usr/share/zoneinfo/" + a.Name
	if a.Name != "" && (tool.Word("name", a.Name) != nil || path.Clean(file) != file) {
		return module.Result{}, fmt.Errorf("%q is not a time zone's name", a.Name)
	}
	names := "z=" + host.Quote(a.Name) + " f=" + remote.Path(file) + "\n"
	answers, err := tool.Probe(ctx, task, names+`[ "$(head -c 4 "$f")" = TZif ]`, names+currentZone, "grep -qx LOCAL /etc/adjtime")
	if err != nil {
		return module.Result{}, err
	}
	var commands tool.Words
	var before, after strings.Builder
	if a.Name != "" {
		if !answers[0].OK() {
			return module.Result{}, fmt.Errorf("the host has no time zone %s in /usr/share/zoneinfo; is tzdata installed?", a.Name)
		}
		commands.If(answers[1].Text() != a.Name, setZone)
		fmt.Fprintln(&before, "name:", answers[1].Text())
		fmt.Fprintln(&after, "name:", a.Name)
	}
	if a.HWClock != "" {
		clock, local := "UTC", a.HWClock == "local"
		if answers[2].OK() {
			clock = "local"
		}
		commands.If(clock != a.HWClock, fmt.Sprintf("if %s; then timedatectl set-local-rtc %t; else hwclock --systohc --%s; fi",
			hasTimedatectl, local, map[bool]string{true: "localtime", false: "utc"}[local]))
		fmt.Fprintln(&before, "hwclock:", clock)
		fmt.Fprintln(&after, "hwclock:", a.HWClock)
	}
	result := module.Result{Changed: len(commands) > 0, Diffs: tool.Diff(task, "timezone", before.String(), after.String())}
	if task.Check || !result.Changed {
		return result, nil
	}
	return result, tool.Do(ctx, task, "set the time zone", names+tool.All(commands...))
}
