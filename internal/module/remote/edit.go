package remote

import (
	"context"
	"errors"
	"fmt"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
)

// ReadLimit is the size of the largest file that is read into memory.
const ReadLimit = 16 << 20

// File is a file that was read. Info is nil if there is none.
type File struct {
	Text string
	Info *Info
}

// Exists reports whether there was a file.
func (f File) Exists() bool { return f.Info != nil }

// ReadFile reads a file, through any links, in one call. A missing file is no error.
func ReadFile(ctx context.Context, t *module.Task, path string) (File, error) {
	return read(ctx, t, path, true)
}

func read(ctx context.Context, t *module.Task, path string, repeatable bool) (File, error) {
	if err := RefuseNUL(path); err != nil {
		return File{}, err
	}
	// The size that stat gives cannot be the limit: files in /proc claim to be empty.
	script := Prelude + "d=" + Path(path) + "\n" + Look("info", `"$d"`, true) + fmt.Sprintf(`[ -e "$d" ] || exit 0
[ ! -d "$d" ] || kk_fail "Path $d is a directory"
[ -f "$d" ] || [ "$d" = /dev/null ] || kk_fail "$d is not a regular file"
kk_s=${kk_s#*|*|*|}; [ ${kk_s%%%%|*} -le %d ] || exit 0
kk_rest; head -c %d "$d"`, ReadLimit, ReadLimit+1)
	out, err := Call(ctx, t, host.Call{Script: script, Repeatable: repeatable})
	report := ParseReport(out)
	file := File{Text: report.Rest, Info: report.Info("info")}
	if err == nil && file.Exists() && max(file.Info.Size, int64(len(file.Text))) > ReadLimit {
		return File{}, fmt.Errorf("%s is larger than %d MiB, the most that kk reads into memory", path, ReadLimit>>20)
	}
	return file, err
}

// Edit is a change to a file's text. Links are followed.
type Edit struct {
	Path string
	Attributes
	// Validate and Backup are as in Write.
	Validate string
	Backup   bool
	// Parents makes the missing folders of a new file.
	Parents bool
	// ReplaceLink puts the changed text in place of a link, not in its target.
	ReplaceLink bool
	// Once marks an edit that would change its own result again.
	Once bool
	// Change returns the text that the file should have. If there is no file,
	// empty text leaves it so, unless CreateEmpty is set.
	Change      func(old File) (string, error)
	CreateEmpty bool
}

// EditFile reads a file, and writes it back if Change or the attributes call for it. An unchanged file is one call.
func EditFile(ctx context.Context, t *module.Task, e Edit) (Written, error) {
	_, err := validateScript(e.Validate)
	if err = errors.Join(err, e.Attributes.Validate()); err != nil {
		return Written{}, err
	}
	old, err := read(ctx, t, e.Path, !e.Once || t.Check)
	if err != nil {
		return Written{}, err
	}
	text, err := e.Change(old)
	if err != nil {
		return Written{}, err
	}
	if text == old.Text && (old.Exists() && e.satisfiedBy(old.Info) || !old.Exists() && !e.CreateEmpty) {
		return Written{Path: e.Path, Change: Change{Before: old.Info, After: old.Info}}, nil
	}
	w := Write{
		Path: e.Path, Content: Text(text), Attributes: e.Attributes,
		Validate: e.Validate, Backup: e.Backup, Follow: !e.ReplaceLink || text == old.Text, Once: e.Once && !t.Check,
	}
	if e.Parents {
		w.Parents = &Attributes{}
	}
	return WriteFile(ctx, t, w)
}

// satisfiedBy is true only where no call is needed to tell.
func (a Attributes) satisfiedBy(info *Info) bool {
	mode, _ := ParseMode(a.Mode)
	return !a.OwnerDiffers(info) && !a.HasLabels() &&
		mode.Apply(info.Perm, false, 0) == info.Perm && mode.Apply(info.Perm, false, 0o777) == info.Perm
}
