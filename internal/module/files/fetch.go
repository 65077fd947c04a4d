package files

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type fetchArgs struct {
	Src              string `arg:"src" required:"true" doc:"The file on the host."`
	Dest             string `arg:"dest" required:"true" doc:"The local folder; the file goes to dest/HOST/src."`
	Flat             bool   `arg:"flat" doc:"dest is the file itself or, with a final /, its folder."`
	FailOnMissing    bool   `arg:"fail_on_missing" default:"true" doc:"Fail if src is missing, unreadable or a folder."`
	ValidateChecksum bool   `arg:"validate_checksum" default:"true" doc:"Fail, and keep the old local file, if the file changes on its way."`
}

func runFetch(ctx context.Context, t *module.Task, a *fetchArgs) (module.Result, error) {
	if err := remote.Expand(ctx, t, &a.Src); err != nil {
		return module.Result{}, err
	}
	report, err := remote.Ask(ctx, t, "d="+remote.Path(a.Src)+`
if [ -d "$d" ]; then kk_say problem "remote file is a directory, fetch cannot work on directories"
elif [ ! -e "$d" ]; then kk_say problem "the remote file does not exist"
elif [ ! -f "$d" ] || [ ! -r "$d" ]; then kk_say problem "the remote file is not a readable file"
else s=$(kk_sum sha1 <"$d") || exit; kk_say sum "$s"
`+remote.Look("info", `"$d"`, true)+"fi")
	if err != nil {
		return module.Result{}, err
	}
	info := report.Info("info")
	if info == nil {
		result := module.Result{Failed: a.FailOnMissing, Msg: report.Get("problem") + ": " + a.Src, Data: value.NewMap("file", a.Src)}
		if !result.Failed {
			result.Msg = report.Get("problem") + ", not transferring, ignored"
		}
		return result, nil
	}
	folder, name, err := a.destination(t)
	if err != nil {
		return module.Result{}, err
	}
	dest, sum := filepath.Join(folder, name), report.Sum("sum")
	// Whether the local file differed is journalled before it is replaced, so that a resumed run still knows.
	had, err := t.Journal.Remember(ctx, func() (value.Value, error) { return sumLocalFile(dest), nil })
	if err != nil {
		return module.Result{}, err
	}
	sums, _ := had.(*value.Map)
	changed := sums.At("checksum") != sum
	if changed {
		got, err := t.Journal.Remember(ctx, func() (value.Value, error) { return a.download(ctx, t, folder, name, info.Size, sum) })
		if err != nil {
			return module.Result{}, err
		}
		sums, _ = got.(*value.Map)
	}
	data := value.NewMap("file", a.Src, "dest", dest)
	if data.Update(sums); changed {
		data.Update(value.NewMap("remote_checksum", sum, "remote_md5sum", nil))
	}
	return module.Result{Changed: changed, Data: data}, nil
}

// destination returns the folder that the author named, and a name that stays below it whatever the host said.
func (a *fetchArgs) destination(t *module.Task) (folder, name string, err error) {
	folder = a.Dest
	if rest, ok := strings.CutPrefix(folder+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", "", err
		}
		folder = filepath.Join(home, rest)
	} else if !filepath.IsAbs(folder) {
		folder = filepath.Join(t.Controller.BaseDir(), folder)
	}
	switch folder = filepath.Clean(folder); {
	case !a.Flat:
		if name = path.Clean(strings.TrimLeft(a.Src, "/")); filepath.IsLocal(name) {
			name = filepath.Join(t.HostName, name)
		}
	case strings.HasSuffix(a.Dest, "/"):
		name = path.Base(a.Src)
	default:
		folder, name = filepath.Split(folder)
	}
	if !filepath.IsLocal(name) {
		return "", "", fmt.Errorf("%s would be written outside dest %s", a.Src, a.Dest)
	}
	if info, err := os.Stat(filepath.Join(folder, name)); err == nil && info.IsDir() {
		return "", "", fmt.Errorf("%s is an existing directory; with flat, end dest in a slash to fetch into it", filepath.Join(folder, name))
	}
	return folder, name, nil
}

// summed gives the checksums of what fill writes.
func summed(fill func(io.Writer) error) (*value.Map, error) {
	long, short := sha1.New(), md5.New()
	err := fill(io.MultiWriter(long, short))
	return value.NewMap("checksum", fmt.Sprintf("%x", long.Sum(nil)), "md5sum", fmt.Sprintf("%x", short.Sum(nil))), err
}

// sumLocalFile is empty for a file that cannot be read, which is then fetched.
func sumLocalFile(path string) *value.Map {
	sums, err := summed(func(w io.Writer) error {
		file, err := os.Open(path)
		if err == nil {
			defer file.Close()
			_, err = io.Copy(w, file)
		}
		return err
	})
	if err != nil {
		return value.NewMap()
	}
	return sums
}

func (a *fetchArgs) download(ctx context.Context, t *module.Task, folder, name string, size int64, sum string) (*value.Map, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return nil, err
	}
	temporary := filepath.Join(filepath.Dir(name), ".kk-"+rand.Text())
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	defer root.Remove(temporary) //nolint:errcheck // It is gone already if all went well.
	if old, statErr := root.Stat(name); statErr == nil {
		err = file.Chmod(old.Mode().Perm())
	}
	var sums *value.Map
	if err == nil {
		sums, err = summed(func(w io.Writer) error { return t.Host.Download(ctx, a.Src, size, io.MultiWriter(file, w)) })
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	if a.ValidateChecksum && sums.At("checksum") != sum {
		return nil, fmt.Errorf("checksum mismatch: %s changed while it was fetched", a.Src)
	}
	return sums, root.Rename(temporary, name)
}
