package files

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

// Safeguards are the arguments of every module that replaces a file's content.
type Safeguards struct {
	Backup   bool   `arg:"backup" doc:"Keep the old content beside the file, under a dated name."`
	Validate string `arg:"validate" doc:"A command that must accept the new content before it is put in place; %s stands for its path. No shell reads it."`
}

// Destination is where copy and template put a file.
type Destination struct {
	Dest          string      `arg:"dest" required:"true" doc:"The path on the host. One that ends in / is a folder, and is made if it is missing."`
	Force         bool        `arg:"force" default:"true" doc:"Replace a file that differs. If false, only a missing file is written."`
	Follow        bool        `arg:"follow" doc:"If dest is a link, write to its target instead of replacing it."`
	DirectoryMode value.Value `arg:"directory_mode" doc:"The mode of the folders that are made."`
	Checksum      string      `arg:"checksum" doc:"The SHA-1 that the content must have."`
	Safeguards
	remote.Attributes
}

type copyArgs struct {
	Src         string      `arg:"src" doc:"A file or folder, looked for in files/. With a final / only a folder's content is copied."`
	Content     value.Value `arg:"content" doc:"The text, instead of src. A list or mapping is written as JSON."`
	RemoteSrc   bool        `arg:"remote_src" doc:"src is on the host."`
	LocalFollow *bool       `arg:"local_follow" doc:"Copy what the links in a folder point to, not the links. The default is true, but false with remote_src."`
	Decrypt     bool        `arg:"decrypt" default:"true" doc:"Decrypt files that are in a vault."`
	Destination
}

const preserve = "preserve"

func runCopy(ctx context.Context, t *module.Task, a *copyArgs) (module.Result, error) {
	switch {
	case a.Src == "" && a.Content == nil:
		return module.Result{}, errors.New("src (or content) is required")
	case a.Src != "" && a.Content != nil:
		return module.Result{}, errors.New("src and content are mutually exclusive")
	case a.Content != nil:
		return a.copyContent(ctx, t)
	case a.RemoteSrc:
		return a.copyOnHost(ctx, t)
	}
	src, err := t.Controller.Find("files", a.Src)
	if err != nil {
		return module.Result{}, err
	}
	files := authorFiles(t, a.Decrypt)
	info, err := files.Stat(src)
	if err != nil {
		return module.Result{}, err
	}
	if info.IsDir() {
		return a.copyFolder(ctx, t, files, filepath.Clean(src))
	}
	content, err := remote.LocalFile(files, src)
	if err != nil {
		return module.Result{}, err
	}
	if a.Mode == preserve {
		a.Mode = int64(permOf(info.Mode()))
	}
	return a.put(ctx, t, src, filepath.Base(src), content)
}

func authorFiles(t *module.Task, decrypt bool) source.FS {
	if decrypt {
		return t.Controller.Files()
	}
	return vault.Raw(t.Controller.Files())
}

func permOf(mode fs.FileMode) uint32 {
	perm := uint32(mode.Perm())
	for i, special := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&special != 0 {
			perm |= 0o1000 << i
		}
	}
	return perm
}

func (a *copyArgs) copyContent(ctx context.Context, t *module.Task) (module.Result, error) {
	if strings.HasSuffix(a.Dest, "/") {
		return module.Result{}, errors.New("can not use content with a dir as dest")
	}
	if a.Mode == preserve {
		a.Mode = "0600"
	}
	switch a.Content.(type) {
	case value.List, *value.Map:
		text, err := value.JSONStyle{Comma: ", ", Colon: ": ", ASCII: true}.Encode(a.Content)
		if err != nil {
			return module.Result{}, err
		}
		a.Content = string(text)
	}
	return a.put(ctx, t, "", "", remote.Text(value.String(a.Content)))
}

func (d *Destination) folderAttributes() remote.Attributes {
	attributes := d.Attributes
	attributes.Mode = d.DirectoryMode
	return attributes
}

func (d *Destination) write(name string, content *remote.Content) remote.Write {
	w := remote.Write{
		Path: d.Dest, Name: name, Content: content, Attributes: d.Attributes,
		Validate: d.Safeguards.Validate, Backup: d.Backup, Follow: d.Follow, KeepExisting: !d.Force,
	}
	if strings.HasSuffix(d.Dest, "/") {
		w.Parents = new(d.folderAttributes())
	}
	return w
}

// put sends one file. name is its name if dest is a folder.
func (d *Destination) put(ctx context.Context, t *module.Task, src, name string, content *remote.Content) (module.Result, error) {
	if err := remote.Expand(ctx, t, &d.Dest); err != nil {
		return module.Result{}, err
	}
	if d.Checksum != "" {
		if sum, err := content.Checksum(); err != nil || sum != d.Checksum {
			return module.Result{}, cmp.Or(err, d.wrongChecksum(sum))
		}
	}
	written, err := remote.WriteFile(ctx, t, d.write(name, content))
	if err != nil {
		return writeFailure(err)
	}
	result := copied(written, src)
	if written.Kept || t.Check && written.Replaced && content.Size() > remote.SmallFile {
		return result, nil
	}
	sum, err := content.Checksum()
	result.Data.Set("checksum", sum)
	if err == nil && written.Replaced {
		result.Data.Set("md5sum", nil)
		if content.Size() <= remote.SmallFile {
			var text string
			text, err = content.Prefix(remote.SmallFile)
			result.Data.Set("md5sum", fmt.Sprintf("%x", md5.Sum([]byte(text))))
		}
	}
	return result, err
}

func (d *Destination) wrongChecksum(sum string) error {
	return fmt.Errorf("the source's checksum is %s, not the expected %s", sum, d.Checksum)
}

func copied(written remote.Written, src string) module.Result {
	data := value.NewMap("dest", written.Path)
	if src != "" {
		data.Set("src", src)
	}
	if written.BackupFile != "" {
		data.Set("backup_file", written.BackupFile)
	}
	if !written.Kept {
		written.After.Describe(data)
	}
	if !written.Replaced && !written.Kept {
		data.Set("path", written.Path)
	}
	return module.Result{Changed: written.Changed, Data: data, Diffs: written.Diffs}
}

// writeFailure gives `register` what a validate command said.
func writeFailure(err error) (module.Result, error) {
	invalid, ok := errors.AsType[*remote.ValidationError](err)
	if !ok {
		return module.Result{}, err
	}
	data := remote.Output(invalid.Code, invalid.Stdout, invalid.Stderr)
	data.Delete("rc")
	data.Set("exit_status", invalid.Code)
	return module.Result{Failed: true, Msg: "failed to validate", Data: data}, nil
}

func (a *copyArgs) copyOnHost(ctx context.Context, t *module.Task) (module.Result, error) {
	if err := remote.Expand(ctx, t, &a.Src, &a.Dest); err != nil {
		return module.Result{}, err
	}
	report, err := remote.Ask(ctx, t, "s="+remote.Path(a.Src)+"\n"+remote.Look("info", `"$s"`, true)+fmt.Sprintf(`[ -e "$s" ] || exit 0
[ -r "$s" ] || kk_fail "Source $s not readable"
[ -f "$s" ] || { kk_resolve "$s"; kk_say real "$kk_r"; exit 0; }
kk_say sha1 "$(kk_sum sha1 <"$s")"; kk_s=${kk_s#*|*|*|}
[ ${kk_s%%%%|*} -gt %d ] || kk_say md5 "$(kk_sum md5 <"$s" 2>/dev/null)"`, remote.SmallFile))
	info := report.Info("info")
	switch {
	case err != nil:
		return module.Result{}, err
	case info == nil:
		return module.Result{Failed: true, Msg: "Source " + a.Src + " not found"}, nil
	case !info.Is(remote.Directory) && !info.Is(remote.Regular):
		return module.Result{}, fmt.Errorf("source %s is neither a file nor a folder", a.Src)
	case a.Checksum != "" && a.Checksum != report.Sum("sha1"):
		return module.Result{}, a.wrongChecksum(report.Sum("sha1"))
	}
	if a.Mode == preserve {
		a.Mode = int64(info.Perm)
	}
	if info.Is(remote.Directory) {
		return a.copyFolderOnHost(ctx, t, report.Get("real"), info)
	}
	written, err := remote.WriteFile(ctx, t, a.write(path.Base(a.Src), remote.HostFile(a.Src)))
	if err != nil {
		return writeFailure(err)
	}
	result := copied(written, a.Src)
	result.Data.Delete("path")
	result.Data.Update(value.NewMap("checksum", report.Sum("sha1"), "md5sum", textOrNil(report.Sum("md5"))))
	return result, nil
}

func textOrNil(text string) value.Value {
	if text == "" {
		return nil
	}
	return text
}
