package remote

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Attributes are the arguments that every module which makes files takes. Embed it in the module's own.
type Attributes struct {
	Mode         value.Value `arg:"mode" doc:"Permissions, as octal text (\"0644\") or in chmod's symbolic form (u=rw,go=r). Without it an existing file keeps its own, and a new one follows the umask."`
	Owner        string      `arg:"owner" doc:"The owner's name or id."`
	Group        string      `arg:"group" doc:"The group's name or id."`
	SEUser       string      `arg:"seuser" doc:"The user part of the SELinux context, where SELinux is on."`
	SERole       string      `arg:"serole" doc:"The role part of the SELinux context, where SELinux is on."`
	SEType       string      `arg:"setype" doc:"The type part of the SELinux context, where SELinux is on."`
	SELevel      string      `arg:"selevel" doc:"The level part of the SELinux context, where SELinux is on."`
	Flags        string      `arg:"attributes,attr" doc:"Flags for chattr, such as +i. The host needs chattr and lsattr."`
	UnsafeWrites bool        `arg:"unsafe_writes" doc:"Write in place when the file cannot be replaced atomically, as with a bind mount."`
}

// Validate reports a value that cannot be honoured.
func (a Attributes) Validate() error {
	_, err := ParseMode(a.Mode)
	switch {
	case err != nil:
		return err
	case strings.Contains(a.Owner+a.Group, ":"):
		return errors.New("owner and group cannot hold a colon; give each as its own argument")
	case strings.Contains(strings.Join(a.context(), " "), "_default"):
		return errors.New("the SELinux value _default is not supported; name the value, or run restorecon")
	case strings.Trim(strings.TrimLeft(a.Flags, "+-="), "aAcCdDeFijmPsStTux") != "":
		return fmt.Errorf("attributes %q are not flags that chattr sets", a.Flags)
	}
	return RefuseNUL(append(a.context(), a.Owner, a.Group)...)
}

func (a Attributes) context() []string { return []string{a.SEUser, a.SERole, a.SEType, a.SELevel} }

// HasLabels reports whether an SELinux context or chattr flags are asked for.
func (a Attributes) HasLabels() bool { return strings.Join(a.context(), "")+a.Flags != "" }

// OwnerDiffers reports whether a file lacks the owner or the group that is asked for.
func (a Attributes) OwnerDiffers(info *Info) bool {
	differs := func(want, name string, id int64) bool {
		return want != "" && want != name && want != strconv.FormatInt(id, 10)
	}
	return differs(a.Owner, info.Owner, info.UID) || differs(a.Group, info.Group, info.GID)
}

// OwnerSpec is chown's operand, or "".
func (a Attributes) OwnerSpec() string { return strings.TrimSuffix(a.Owner+":"+a.Group, ":") }

// Script defines, for valid Attributes and after Prelude:
//
//	kk_attrs PATH   bring an existing path to them, or in check mode only predict; ReadChange reads its report
//	kk_mkdirs PATH  make a folder and its missing parents, each with them
//	kk_chown PATH...
func (a Attributes) Script(check bool) string {
	mode, _ := ParseMode(a.Mode)
	var s strings.Builder
	fmt.Fprintf(&s, "kk_owner=%s kk_grp=%s kk_check=%t\n", host.Quote(a.Owner), host.Quote(a.Group), check)
	fmt.Fprintf(&s, "kk_want() {\n%s:\n}\n", mode.script())
	fmt.Fprintf(&s, "kk_chown() { chown -h -- %s \"$@\" || kk_chown_failed; }\n", host.Quote(a.OwnerSpec()))
	fmt.Fprintf(&s, "kk_labels() {\n%s:\n}\n", a.labelScript())
	return s.String() + attributeFunctions
}

// chmod is given five digits, without which GNU's keeps a folder's setgid bit.
const attributeFunctions = `kk_chown_failed() {
case $kk_owner in *[!0-9]*) id -u -- "$kk_owner" >/dev/null 2>&1 || kk_fail "chown failed: failed to look up user $kk_owner";; esac
kk_fail "chown failed"
}
kk_chmod() { chmod 0$((m >> 9))$((m >> 6 & 7))$((m >> 3 & 7))$((m & 7)) "$1" || exit; }
kk_attrs() { kk_load "$1"; kk_say before "$kk_s"; kk_settle "$1"; }
kk_settle() {
kk_own=false kk_folder=0
case $kk_owner in ''|"$kk_user"|$kk_uid) ;; *) kk_own=true;; esac
case $kk_grp in ''|"$kk_group"|$kk_gid) ;; *) kk_own=true;; esac
if $kk_own; then if $kk_check; then kk_say differs owner; else kk_chown "$1"; kk_load "$1"; fi; fi
[ ! -d "$1" ] || kk_folder=1
m=$kk_mode; [ -L "$1" ] || kk_want
if [ $m != $kk_mode ]; then if $kk_check; then kk_say differs $m; else kk_chmod "$1"; kk_load "$1"; fi; fi
kk_labels "$1"; kk_say after "$kk_s"
}
kk_mkdirs() {
[ ! -d "$1" ] || return 0
case $1 in ?*/*) kk_mkdirs "${1%/*}";; esac
[ ! -d "$1" ] || return 0
mkdir "$1" 2>/dev/null || [ -d "$1" ] || mkdir "$1" || exit
kk_say made "$1"; kk_load "$1"; kk_settle "$1"
}
`

const selinuxIsOn = "[ -e /sys/fs/selinux/enforce ]"

func (a Attributes) labelScript() string {
	var script strings.Builder
	for i, part := range a.context() {
		if part == "" {
			continue
		}
		pattern := strings.Repeat("*:", i) + host.Quote(part) + ":*"
		if i == 3 {
			pattern = "*:*:*:" + host.Quote(part) + ":"
		}
		fmt.Fprintf(&script, "if %s; then case $(stat -c %%C \"$1\"): in %s) ;; *) kk_say differs context; $kk_check || chcon -h -%c %s \"$1\" || exit;; esac; fi\n",
			selinuxIsOn, pattern, "urtl"[i], host.Quote(part))
	}
	if a.Flags == "" {
		return script.String()
	}
	flags, letters := a.Flags, strings.TrimLeft(a.Flags, "+-=")
	if flags == letters {
		flags = "=" + flags
	}
	script.WriteString(`if [ ! -L "$1" ]; then kk_f=$(lsattr -d "$1") || exit; kk_f=${kk_f%% *} kk_set=false` + "\n")
	for _, letter := range letters {
		fmt.Fprintf(&script, "case $kk_f in *%c*) %t;; *) %t;; esac && kk_set=true\n", letter, flags[0] == '-', flags[0] != '-')
	}
	if flags[0] == '=' {
		// The file system sets e and I by itself.
		fmt.Fprintf(&script, "case $kk_f in *[!eI%s-]*) kk_set=true;; esac\n", letters)
	}
	fmt.Fprintf(&script, "if $kk_set; then kk_say differs flags; $kk_check || chattr %s \"$1\" || exit; fi; fi\n", flags)
	return script.String()
}

// Change is what became of a path.
type Change struct {
	Changed bool
	// In check mode After is what is there now.
	Before, After *Info
	Diffs         []module.Diff
}

// ReadChange reads the report of one kk_attrs.
func (a Attributes) ReadChange(t *module.Task, path string, report Report) Change {
	change := Change{Before: report.Info("before"), After: report.Info("after"), Changed: report.Has("differs")}
	if change.Before == nil || change.After == nil {
		return change
	}
	before, after := *change.Before, *change.After
	change.Changed = change.Changed || before.Perm != after.Perm || before.UID != after.UID || before.GID != after.GID
	for _, what := range report.All("differs") {
		if perm, err := strconv.ParseUint(what, 10, 32); err == nil {
			after.Perm = uint32(perm)
		} else if what == "owner" && a.Owner != "" {
			after.Owner = a.Owner
		}
		if what == "owner" && a.Group != "" {
			after.Group = a.Group
		}
	}
	if was, is := before.summary(), after.summary(); t.Diff && was != is {
		change.Diffs = []module.Diff{{Path: path + " (file attributes)", Before: was, After: is}}
	}
	return change
}

func (i *Info) summary() string {
	return fmt.Sprintf("owner: %s\ngroup: %s\nmode: %s\n", nameOr(i.Owner, i.UID), nameOr(i.Group, i.GID), i.Mode())
}

// SetAttributes brings an existing path to a, in one call. A link is not followed.
func SetAttributes(ctx context.Context, t *module.Task, path string, a Attributes) (Change, error) {
	if err := a.Validate(); err != nil {
		return Change{}, err
	}
	report, err := Ask(ctx, t, a.Script(t.Check)+"kk_attrs "+Path(path))
	return a.ReadChange(t, path, report), err
}

// MakeDir makes sure of a folder with a, in one call. The parents that it makes get a too.
func MakeDir(ctx context.Context, t *module.Task, path string, a Attributes) (Change, error) {
	if err := a.Validate(); err != nil {
		return Change{}, err
	}
	report, err := Ask(ctx, t, a.Script(t.Check)+"d="+Path(path)+`
if [ -d "$d" ]; then kk_attrs "$d/"
elif [ -e "$d" ] || [ -L "$d" ]; then kk_fail "$d already exists, and is not a directory"
else kk_say differs state; $kk_check || kk_mkdirs "$d"; fi`)
	change := a.ReadChange(t, path, report)
	if change.Before == nil {
		change.Diffs = StateDiff(t, path, "absent", "directory")
	}
	return change, err
}

// StateDiff describes a path's change from one state to another, if the task asks for diffs.
func StateDiff(t *module.Task, path, before, after string) []module.Diff {
	if !t.Diff || before == after {
		return nil
	}
	return []module.Diff{{Path: path, Before: "state: " + before + "\n", After: "state: " + after + "\n"}}
}
