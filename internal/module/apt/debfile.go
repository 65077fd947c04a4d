package apt

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
)

// installFiles gathers the packages in a folder, because apt-get knows a file only by the ending .deb.
func (j *job) installFiles(ctx context.Context) (err error) {
	out, err := tool.Run(ctx, j.task, "mktemp -d")
	if err = errors.Join(err, out.Err("make a temporary folder")); err != nil {
		return err
	}
	folder := out.Text()
	defer func() {
		if ctx.Err() == nil {
			err = errors.Join(err, tool.Do(ctx, j.task, "remove "+folder, "rm -rf "+remote.Path(folder)))
		}
	}()
	sources := []string{j.Deb}
	if !strings.Contains(j.Deb, "://") {
		sources = strings.Split(j.Deb, ",")
	}
	var files []string
	for i, source := range sources {
		file := path.Join(folder, fmt.Sprintf("%d.deb", i))
		needed, err := j.stageFile(ctx, source, file)
		if err != nil {
			return err
		}
		if needed {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil
	}
	if j.Recommends == nil {
		j.Recommends = new(false)
	}
	return j.aptGet(ctx, "install", files...)
}

// stageFile makes file hold the package, and reports whether the host lacks it.
func (j *job) stageFile(ctx context.Context, source, file string) (needed bool, err error) {
	script := remote.Argv("dpkg-deb", "-f", file, "Package", "Version", "Architecture")
	if strings.Contains(source, "://") {
		err = web.Save(ctx, j.task, source, file)
	} else {
		err = remote.Expand(ctx, j.task, &source)
		script = `f=$(readlink -e ` + remote.Path(source) + `) || { echo no such file >&2; exit 1; }; ln -sf "$f" ` + remote.Path(file) + " && " + script
	}
	if err != nil {
		return false, err
	}
	out, err := tool.Run(ctx, j.task, script)
	if err = errors.Join(err, out.Err("read the package "+path.Base(source))); err != nil {
		return false, err
	}
	fields := parseStanza(out.Stdout)
	has := j.state.installed(j.state.canonical(fields["Package"] + ":" + fields["Architecture"]))
	if has == nil {
		return true, nil
	}
	order := compareVersions(fields["Version"], has.version)
	if order < 0 && !j.Downgrade && !j.Force {
		return false, fmt.Errorf("a later version of %s is already installed, %s; set allow_downgrade to replace it", has.name, has.version)
	}
	return order != 0, nil
}
