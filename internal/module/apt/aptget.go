package apt

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// defaultLockTimeout is for the modules that have no lock_timeout.
const defaultLockTimeout = 300

// patiently runs a command of apt, dpkg or debconf unattended, waiting for their locks.
// The locale is not plain C because some packages, such as PostgreSQL, take their encoding from it.
func patiently(command string, lockTimeout int) string {
	return tool.AwaitLock("export DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical LC_ALL=C.UTF-8; umask 022\n"+command,
		"Could not get lock|locked by another process", lockTimeout)
}

// withPolicy puts a policy-rc.d in place around a command. Its own file is marked, so that one left by a power cut is not saved as the host's.
const withPolicy = `p=/usr/sbin/policy-rc.d
if { [ -e $p ] || [ -L $p ]; } && ! grep -qs '^# kk: temporary' $p; then mv $p $p.kk-saved || exit; fi
trap 'rm -f $p; if [ -e $p.kk-saved ] || [ -L $p.kk-saved ]; then mv $p.kk-saved $p; fi' EXIT
trap 'exit 143' HUP INT TERM
printf '#!/bin/sh\n# kk: temporary\nexit %d\n' >$p && chmod 755 $p && %s`

// aptGet runs, or in check mode simulates, one apt-get command, and adds its outcome to the result.
func (j *job) aptGet(ctx context.Context, verb string, operands ...string) error {
	command := j.options(verb).Line(append([]string{verb}, operands...)...)
	if j.Policy != nil && !j.task.Check {
		command = fmt.Sprintf(withPolicy, *j.Policy, command)
	}
	out, err := tool.Watch(ctx, j.task, patiently(command, j.LockTimeout))
	if err != nil {
		return err
	}
	j.result.Data.Update(remote.Output(out.Code, out.Stdout, out.Stderr))
	if err := out.Err(strings.Join(append([]string{"run apt-get", verb}, operands...), " ")); err != nil {
		j.result.Failed, j.result.Msg = true, err.Error()
		return nil
	}
	summary, changed := summarise(out.Stdout)
	j.result.Changed = j.result.Changed || changed
	if changed && j.task.Diff {
		j.result.Diffs = append(j.result.Diffs, module.Diff{Path: "packages", After: summary})
	}
	return nil
}

func (j *job) options(verb string) tool.Words {
	command := tool.Words{"apt-get", "-q", "-y"}
	for option := range strings.SplitSeq(j.DpkgOptions, ",") {
		command.If(strings.TrimSpace(option) != "", "-o", "Dpkg::Options::=--"+strings.TrimSpace(option))
	}
	command.If(j.task.Check, "--simulate")
	if verb == "autoclean" {
		return command
	}
	removes := verb == "remove" || verb == "autoremove"
	command.If(j.Purge && (removes || j.Autoremove), "--purge")
	command.If(j.Autoremove, "--auto-remove")
	command.If(j.NoRemove && !removes, "--no-remove")
	command.If(j.OnlyUpgrade && verb == "install", "--only-upgrade")
	command.If(j.Release != "" && !removes, "--target-release="+j.Release)
	command.If(j.Force || j.Unauthenticated, "--allow-unauthenticated")
	command.If(j.Force || j.Downgrade, "--allow-downgrades")
	command.If(j.Force || j.ChangeHeld, "--allow-change-held-packages")
	command.If(j.Force, "--allow-remove-essential")
	if j.Recommends != nil {
		command = append(command, "-o", "APT::Install-Recommends="+strconv.FormatBool(*j.Recommends))
	}
	return command
}

// summarise returns apt-get's account of what it will do, and whether that is anything.
func summarise(output string) (summary string, changed bool) {
	var account []string
	counted := false
	for _, line := range tool.Lines(output) {
		switch first, _, _ := strings.Cut(line, " "); {
		case first == "Del" || strings.HasSuffix(line, " not fully installed or removed."):
			changed = true
		case counted || slices.Contains([]string{"Reading", "Building", "Calculating", "Waiting", "Solving"}, first):
			continue
		case strings.Contains(line, " upgraded, ") && strings.Contains(line, " to remove"):
			counts, _, _ := strings.Cut(line, " to remove")
			counted, changed = true, changed || strings.ContainsAny(counts, "123456789")
		}
		account = append(account, line)
	}
	return tool.Text(account), changed
}

// retryArgs say how hard to try for the package lists.
type retryArgs struct {
	Retries  int `arg:"update_cache_retries" default:"5" doc:"How many times to try to fetch the package lists."`
	MaxDelay int `arg:"update_cache_retry_max_delay" default:"12" doc:"The longest wait between tries, in seconds; the wait doubles from 1."`
}

// update fetches the package lists, and returns their new time.
func (r retryArgs) update(ctx context.Context, task *module.Task, lockTimeout int) (int64, error) {
	for attempt, delay := 1, 1; ; attempt, delay = attempt+1, min(2*delay, r.MaxDelay) {
		out, err := tool.Watch(ctx, task, patiently("apt-get -q update", lockTimeout)+" && "+cacheTime)
		if err != nil {
			return 0, err
		}
		// apt-get only warns of a server that it cannot reach.
		if lines := tool.Lines(out.Stdout); out.OK() && len(lines) > 0 && !strings.Contains(out.Stderr, "Failed to fetch") {
			return strconv.ParseInt(lines[len(lines)-1], 10, 64)
		}
		if attempt >= r.Retries || strings.Contains(out.Stderr, " lock") {
			out.Code = max(out.Code, 1)
			return 0, out.Err("update the apt cache")
		}
		if err := clock.Sleep(ctx, time.Duration(min(delay, r.MaxDelay))*time.Second); err != nil {
			return 0, err
		}
	}
}
