package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var mountSpec = module.Spec{
	Name: "mount", Aliases: []string{"ansible.posix.mount"}, Check: true,
	Summary: "Mount or unmount a file system, and keep its line in fstab.",
	Notes: "fstab is written only after the mount has worked, so a bad entry never reaches the next boot. " +
		"A new `src` or `fstype` is unmounted and mounted again, where new `opts` are only remounted. Run on Debian 12, with tmpfs and bind mounts.",
	Example: `- mount:
    path: /var/lib/etcd
    src: LABEL=etcd
    fstype: ext4
    state: mounted`,
}

type mountArgs struct {
	Path      string `arg:"path,name" required:"true" doc:"The mount point; none or swap for a swap area."`
	State     string `arg:"state" required:"true" choices:"mounted,present,ephemeral,remounted,unmounted,absent,absent_from_fstab" doc:"present and absent_from_fstab touch only fstab; ephemeral, remounted and unmounted leave it alone; absent also removes the empty mount point."`
	Src       string `arg:"src" doc:"The device, or whatever else is mounted."`
	FSType    string `arg:"fstype" doc:"The type of file system."`
	Opts      string `arg:"opts" doc:"Mount options; by default, defaults."`
	OptsNoLog bool   `arg:"opts_no_log" doc:"Keep opts out of the result and the diff."`
	Dump      string `arg:"dump" default:"0" doc:"fstab's fifth field."`
	Passno    string `arg:"passno" default:"0" doc:"fstab's sixth field."`
	Boot      bool   `arg:"boot" default:"true" doc:"false adds the option noauto."`
	Fstab     string `arg:"fstab" default:"/etc/fstab" doc:"The table's file."`
	Backup    bool   `arg:"backup" doc:"Keep the old table under a dated name."`
}

func (a *mountArgs) entry() (fstabEntry, error) {
	e := fstabEntry{a.Src, path.Clean(a.Path), a.FSType, cmp.Or(a.Opts, "defaults"), a.Dump, a.Passno}
	if !a.Boot && !slices.Contains(strings.Split(e.options, ","), "noauto") {
		e.options += ",noauto"
	}
	errs := []error{tool.Operand("path", a.Path), tool.OneLine("opts", a.Opts), tool.Word("dump", a.Dump), tool.Word("passno", a.Passno)}
	if slices.Contains([]string{"mounted", "present", "ephemeral"}, a.State) {
		errs = append(errs, tool.Operand("src", a.Src), tool.Word("fstype", a.FSType))
	}
	if !path.IsAbs(e.point) && (e.point != "none" && e.point != "swap" || a.State == "mounted" || a.State == "ephemeral") {
		errs = append(errs, fmt.Errorf("the mount point %q must be an absolute path", a.Path))
	}
	return e, errors.Join(errs...)
}

func runMount(ctx context.Context, task *module.Task, a *mountArgs) (module.Result, error) {
	if err := remote.Expand(ctx, task, &a.Path); err != nil {
		return module.Result{}, err
	}
	wanted, err := a.entry()
	if err != nil {
		return module.Result{}, err
	}
	point, table := remote.Path(wanted.point), remote.Path(a.Fstab)
	answers, err := tool.Probe(ctx, task, "[ ! -e "+table+" ] || cat "+table, "cat /proc/self/mountinfo", "readlink -f "+point, sameSource(wanted))
	if err == nil {
		err = errors.Join(answers[0].Err("read "+a.Fstab), answers[1].Err("list the mounts"))
	}
	if err != nil {
		return module.Result{}, err
	}
	old := tool.Lines(answers[0].Stdout)
	lines, was := withEntry(old, wanted, a.State == "mounted" || a.State == "present")
	edits := !slices.Equal(old, lines) && !slices.Contains([]string{"ephemeral", "remounted", "unmounted"}, a.State)
	live := findMount(tool.Lines(answers[1].Stdout), cmp.Or(answers[2].Text(), wanted.point))
	if a.State == "ephemeral" && live != nil && live.source != a.Src && !answers[3].OK() {
		return module.Result{}, fmt.Errorf("%s is mounted from %s, not from %s; unmount it first", a.Path, live.source, a.Src)
	}
	script := a.script(wanted, was, live != nil, edits)
	result := module.Result{Changed: edits || script != "", Data: value.NewMap(
		"name", a.Path, "src", a.Src, "fstype", a.FSType, "dump", a.Dump, "passno", a.Passno, "fstab", a.Fstab, "backup_file", "",
		"boot", map[bool]string{true: "yes", false: "no"}[a.Boot])}
	if script != "" && !task.Check {
		out, err := tool.Feed(ctx, task, "p="+point+"\n"+script, wanted.String()+"\n")
		if err = errors.Join(err, out.Err("make "+a.Path+" "+a.State)); err != nil {
			return module.Result{}, err
		}
	}
	if edits {
		written, err := tool.Edit(ctx, task, a.Fstab, a.Backup, func(text string) (string, error) {
			lines, _ := withEntry(tool.Lines(text), wanted, a.State == "mounted" || a.State == "present")
			return tool.Text(lines), nil
		})
		if err != nil {
			return module.Result{}, err
		}
		result.Diffs = written.Diffs
		result.Data.Set("backup_file", written.BackupFile)
	}
	if a.OptsNoLog {
		result.Diffs = nil
	} else {
		result.Data.Set("opts", wanted.options)
	}
	return result, nil
}

// sameSource succeeds if the source is bound at the point, or is another name for the device there.
func sameSource(e fstabEntry) string {
	return "s=" + remote.Argv(e.source) + " p=" + remote.Path(e.point) + `
[ "$s" -ef "$p" ] || findmnt -S "$s" -M "$p"`
}

// script returns what has to be mounted or unmounted at $p. It finds the wanted entry in $kk_input, as a table
// of one line, which keeps a password among the options off the command line.
func (a *mountArgs) script(wanted fstabEntry, was *fstabEntry, mounted, edits bool) string {
	const (
		mount   = `mount -T "$kk_input" "$p"`
		remount = `mount -T "$kk_input" -o remount "$p"`
	)
	// If the new entry does not mount, the old one is put back.
	again := `umount "$p" && { ` + mount + " || { mount -T " + remote.Path(a.Fstab) + ` "$p"; false; }; }`
	switch mounts := a.State == "mounted" || a.State == "ephemeral"; {
	case mounts && !mounted:
		return `made=; [ -e "$p" ] || { (umask 022; mkdir -p "$p") && made=1; } || exit
` + mount + ` || { [ -z "$made" ] || rmdir "$p"; false; }`
	case a.State == "ephemeral":
		return remount
	case mounts && edits && was != nil && (was.source != wanted.source || was.kind != wanted.kind):
		return again
	case mounts && edits:
		return remount + " || { " + again + "; }"
	case a.State == "remounted" && a.Opts != "":
		return remote.Argv("mount", "-o", "remount,"+wanted.options) + ` "$p"`
	case a.State == "remounted":
		return "mount -T " + remote.Path(a.Fstab) + ` -o remount "$p"`
	case a.State == "unmounted" && mounted:
		return `umount "$p"`
	case a.State == "absent" && edits && path.IsAbs(wanted.point):
		return fmt.Sprintf(`{ ! %t || umount "$p"; } && { [ ! -d "$p" ] || [ -n "$(ls -A "$p")" ] || rmdir "$p"; }`, mounted)
	}
	return ""
}
