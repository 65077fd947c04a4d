package remote

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/kv"
	"kk.dev/kk/internal/module"
)

// Write is a file that should exist.
type Write struct {
	Path string
	// Name, if set, is the file's name when Path turns out to be a folder.
	Name    string
	Content *Content
	Attributes
	// Validate is a command that must accept the new content, with %s for its path.
	Validate string
	// Backup keeps the old content under a dated name.
	Backup bool
	// Follow writes to a link's target. Otherwise the link is replaced.
	Follow bool
	// KeepExisting leaves whatever is at Path as it is.
	KeepExisting bool
	// Parents, if set, makes the missing folders with these attributes.
	Parents *Attributes
	// Once marks content that was derived from the file in a way that must not be repeated.
	Once bool
}

// Written is what WriteFile did.
type Written struct {
	Change
	// Path is the file, after Name and Follow.
	Path string
	// Replaced is true if the content changed, and Kept if KeepExisting applied.
	Replaced, Kept bool
	// AttributesChanged is true if the attributes changed, or a new file was given a mode.
	AttributesChanged bool
	BackupFile        string
}

// WriteFile replaces a file atomically if its content differs, and sets its
// attributes. It is one call, or two for a large file that has to be sent.
func WriteFile(ctx context.Context, t *module.Task, w Write) (Written, error) {
	head, err := w.head(t)
	if err != nil {
		return Written{}, err
	}
	call := host.Call{Repeatable: !w.Once}
	switch content := w.Content; {
	case content.onHost != "":
		call.Script = head + "src=" + Path(content.onHost) + "\n" + w.compare(t, `kk_same "$src" "$d"`) + w.replace(t, `cat "$src" >"$t"`, true)
	case content.size <= SmallFile:
		text, short, err := content.shortText()
		if err != nil {
			return Written{}, err
		}
		same, create := `kk_same "$kk_input" "$d"`, ""
		if short {
			head, same, create = head+"kk_text="+host.Quote(text)+"\n"+holdsFunction, `kk_holds <"$d"`, w.createPlainly(t)
		}
		call.Script = head + w.compare(t, fmt.Sprintf(`[ $kk_size = %d ] && %s`, content.size, same)) +
			create + w.replace(t, `cp "$kk_input" "$t"`, false)
		call.Input = content.Input("")
	default:
		return w.large(ctx, t, head)
	}
	out, err := Call(ctx, t, call)
	return w.result(t, ParseReport(out), err)
}

// large asks before it sends, and takes checksums only if the sizes agree.
func (w Write) large(ctx context.Context, t *module.Task, head string) (Written, error) {
	same := fmt.Sprintf(`[ $kk_size = %d ] && kk_say sum "$(kk_sum sha1 <"$d")" && false`, w.Content.size)
	out, err := Run(ctx, t, head+w.compare(t, same))
	report := ParseReport(out)
	if err != nil || report.Has("kept") {
		return w.result(t, report, err)
	}
	call := host.Call{Repeatable: !w.Once}
	if report.Has("sum") {
		sum, err := w.Content.Checksum()
		if err != nil {
			return Written{}, err
		}
		if sum == report.Sum("sum") {
			call.Script = head + w.compare(t, "true")
		}
	}
	if call.Script == "" && t.Check {
		return w.result(t, report, nil)
	}
	if call.Script == "" {
		call.Script = head + w.compare(t, "false") + w.replace(t, `mv -f "$kk_input" "$t"`, false)
		call.Input = w.Content.Input(path.Dir(report.Get("path")))
	}
	out, err = Call(ctx, t, call)
	return w.result(t, ParseReport(out), err)
}

// head finds the file, as $d in the folder $dir, and defines kk_validate.
func (w Write) head(t *module.Task) (string, error) {
	if w.Path == "" {
		return "", errors.New("the path is empty")
	}
	validate, err := validateScript(w.Validate)
	if err = errors.Join(err, w.Attributes.Validate(), RefuseNUL(w.Path, w.Name, w.Validate)); err != nil {
		return "", err
	}
	script := Prelude + validate + "d=" + Path(w.Path) + "\n"
	if w.Name != "" {
		script += `case $d in */) d=$d` + host.Quote(w.Name) + `;; *) [ ! -d "$d" ] || d=$d/` + host.Quote(w.Name) + ";; esac\n"
	}
	if w.Follow {
		script += `if [ -L "$d" ]; then kk_resolve "$d"; d=$kk_r; fi` + "\n"
	}
	script += `dir=${d%/*}/; kk_say path "$d"` + "\n"
	if w.KeepExisting {
		script += `if [ -e "$d" ] || [ -L "$d" ]; then kk_load "$d"; kk_say kept; kk_say after "$kk_s"; exit 0; fi` + "\n"
	}
	switch {
	case t.Check:
	case w.Parents != nil:
		if err := w.Parents.Validate(); err != nil {
			return "", err
		}
		script += `if [ ! -d "$dir" ]; then` + "\n" + w.Parents.Script(false) + `kk_mkdirs "${dir%/}" >/dev/null; fi` + "\n"
	default:
		script += `[ -d "$dir" ] || kk_fail "Destination directory ${dir%/} does not exist"` + "\n"
	}
	return script + w.Script(t.Check), nil
}

func validateScript(command string) (string, error) {
	if command == "" {
		return "", nil
	}
	if !strings.Contains(command, "%s") {
		return "", fmt.Errorf("validate must contain %%s: %s", command)
	}
	words, err := kv.Words(strings.NewReplacer("%%", "%", "%s", "\x00").Replace(command))
	for i, word := range words {
		words[i] = strings.ReplaceAll(Word(word), "\x00", `'"$1"'`)
	}
	return `kk_validate() {
kk_said=$(LC_ALL=$kk_locale; exec ` + strings.Join(words, " ") + `) && return
kk_say invalid $?; kk_say said "$kk_said"; exit 1
}
`, err
}

// compare ends the script if the file passes the test for having the right content already.
func (w Write) compare(t *module.Task, same string) string {
	script := `old=false
[ ! -d "$d" ] || kk_fail "$d is a directory"
if [ -e "$d" ] && [ ! -L "$d" ]; then
[ -f "$d" ] || kk_fail "$d is not a regular file"
old=true; kk_load "$d"; kk_say before "$kk_s"
if ` + same + `; then kk_settle "$d"; exit 0; fi
fi
kk_say replaced
`
	if t.Diff {
		script += fmt.Sprintf(`! $old || kk_say old "$(head -c %d "$d" | od -An -v -tx1)"`+"\n", DiffLimit+1)
	}
	return script
}

// replace fills a private temporary file $t beside the old one, and renames it.
// The kernel's random name saves running mktemp.
func (w Write) replace(t *module.Task, fill string, needsFile bool) string {
	if t.Check {
		return ""
	}
	script := `in=$dir` + "\n"
	if w.UnsafeWrites {
		script += `[ -w "$dir" ] || in=${TMPDIR:-/tmp}/` + "\n"
	}
	script += fmt.Sprintf(`[ -w "$in" ] || kk_fail "Destination ${dir%%/} not writable"
if %t && [ -r /proc/sys/kernel/random/uuid ] && read -r t </proc/sys/kernel/random/uuid; then t=$in.kk-$t
else t=$(mktemp "$in.kk-XXXXXXXX") || exit; fi
trap '[ ! -e "$t" ] || rm -f "$t"' EXIT
%s || exit
kk_folder=0
if $old; then
m=$kk_mode
[ -O "$d" ] && [ -G "$d" ] && [ -G "$dir" ] || chown $kk_uid:$kk_gid "$t" 2>/dev/null || chgrp $kk_gid "$t" 2>/dev/null
! %s || chcon --reference="$d" "$t" 2>/dev/null
`, !needsFile, fill, selinuxIsOn)
	if w.Content.onHost != "" {
		// Ansible gives a file that is replaced from the host the mode of its source.
		script += `kk_s=$($kk_stat -L $kk_opt "$kk_format" "$src") || exit; m=$((0x${kk_s%%|*} & 4095))` + "\n"
	}
	if mode, _ := ParseMode(w.Mode); !mode.exact {
		script += "else m=$((438 & ~$(umask)))\n"
	}
	script += "fi\n"
	if w.OwnerSpec() != "" {
		script += `kk_chown "$t"` + "\n"
	}
	script += `kk_want; kk_chmod "$t"` + "\n"
	if w.Validate != "" {
		// Some validators go by the file's extension.
		script += `e=${d##*/}; case $e in ?*.*) e=$t.${e##*.}; mv "$t" "$e" || exit; t=$e;; esac; kk_validate "$t"` + "\n"
	}
	if w.Backup {
		script += `if [ -f "$d" ]; then b=$d.$$.$(date +%Y-%m-%d@%H:%M:%S)~
while [ -e "$b" ] || [ -L "$b" ]; do b=$b~; done
cp -p "$d" "$b" || exit; kk_say backup "$b"; fi
`
	}
	if w.UnsafeWrites {
		script += `[ "$in" = "$dir" ] && mv -f "$t" "$d" 2>/dev/null || { cat "$t" >"$d" && kk_load "$d" && kk_settle "$d"; } || exit` + "\n"
	} else {
		script += `mv -f "$t" "$d" || exit` + "\n"
	}
	return script + `$old || ! ` + selinuxIsOn + ` || restorecon "$d" 2>/dev/null
kk_labels "$d"; kk_load "$d"; kk_say after "$kk_s"
`
}

// ValidationError is new content that the validate command refused.
type ValidationError struct {
	Code           int
	Stdout, Stderr string
}

func (e *ValidationError) Error() string {
	return fmt.Sprintf("failed to validate: rc:%d error:%s", e.Code, strings.TrimSpace(cmp.Or(e.Stderr, e.Stdout)))
}

func (w Write) result(t *module.Task, report Report, err error) (Written, error) {
	if exit, ok := errors.AsType[*ExitError](err); ok && report.Has("invalid") {
		code, _ := strconv.Atoi(report.Get("invalid"))
		err = &ValidationError{Code: code, Stdout: report.Get("said"), Stderr: exit.Stderr}
	}
	if err != nil {
		return Written{}, err
	}
	written := Written{
		Path: given(w.Path, report.Get("path")), BackupFile: given(w.Path, report.Get("backup")),
		Replaced: report.Has("replaced"), Kept: report.Has("kept"),
	}
	written.Change = w.ReadChange(t, written.Path, report)
	written.AttributesChanged = written.Changed || written.Before == nil && written.After != nil && !written.Kept && w.Mode != nil
	written.Changed = written.Changed || written.Replaced
	if written.After == nil {
		written.After = written.Before
	}
	if t.Diff && written.Replaced {
		diff := module.Diff{Path: written.Path, Note: "copied from " + w.Content.onHost + " on the host"}
		if w.Content.onHost == "" {
			var after string
			after, err = w.Content.Prefix(DiffLimit + 1)
			diff = textDiff(written.Path, unhex(report.Get("old")), after)
		}
		written.Diffs = append([]module.Diff{diff}, written.Diffs...)
	}
	return written, err
}

// unhex reads od's output, the one portable way for a shell to hold any bytes.
func unhex(dump string) string {
	data, _ := hex.DecodeString(strings.Join(strings.Fields(dump), ""))
	return string(data)
}
