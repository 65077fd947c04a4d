package gather

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/addon"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// addons obtains the add-ons' files, and adds the images that they name to the set.
func (c *collector) addons(ctx context.Context, images *imageSet) ([]bundle.File, error) {
	files, problems := make([][]bundle.File, len(c.spec.Addons)), make([]error, len(c.spec.Addons))
	var group sync.WaitGroup
	for i, a := range c.spec.Addons {
		var needs []need
		for _, text := range a.Manifests {
			needs = append(needs, c.manifests(a.Name, text))
		}
		if a.Chart != nil {
			needs = append(needs, c.chart(a.Name, a.Chart))
		}
		group.Go(func() { files[i], problems[i] = c.obtainAll(ctx, needs) })
	}
	group.Wait()

	// Add-ons whose files are there are searched even if others' are not, so that one run reports all that is missing.
	spec := *c.spec
	spec.Addons, spec.Network.Plugin = nil, v1alpha1.NetworkNone // kube-router's one image is among the release's
	for i, a := range c.spec.Addons {
		if problems[i] == nil {
			spec.Addons = append(spec.Addons, a)
		}
	}
	all := slices.Concat(files...)
	if len(spec.Addons) > 0 {
		loaded, err := addon.Load(&spec, &bundle.Manifest{Kubernetes: c.version(), Files: all}, c.Blobs, nil)
		problems = append(problems, err)
		for _, a := range loaded {
			if c.WarnOfAddons {
				for _, warning := range a.Warnings() {
					c.meter.Say("warning: %s", warning)
				}
			}
			names, err := a.Images()
			problems = append(problems, err)
			for _, name := range names {
				images.add(ctx, name, bundle.Workload, a.Name)
			}
		}
	}
	return all, errors.Join(problems...)
}

func (c *collector) manifests(name, text string) need {
	at, err := c.locate(text)
	n := at.need(c, nil)
	n.what, n.kind, n.name, n.err = fmt.Sprintf("%s of add-on %s", at.source, name), bundle.Resources, name, err
	if at.url != nil {
		return n
	}
	n.matches = func(f bundle.File) bool {
		return f.Source == at.source || f.Name == name && strings.HasPrefix(f.Source, at.source+"/")
	}
	if isFolder(at.path) {
		n.fetch = func(ctx context.Context, _ *download.Bar) ([]bundle.File, error) { return c.readFolder(ctx, at) }
	}
	return n
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// readFolder takes the YAML and JSON files in a folder and below, in the order of their paths. Hidden ones are left out.
func (c *collector) readFolder(ctx context.Context, at location) ([]bundle.File, error) {
	var files []bundle.File
	err := fs.WalkDir(os.DirFS(at.path), ".", func(name string, entry fs.DirEntry, err error) error {
		full := filepath.Join(at.path, name)
		switch {
		case err != nil || name == ".":
			return err
		case strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.Type() == fs.ModeSymlink && isFolder(full):
			return fmt.Errorf("%s is a link to a folder, which is not followed; list that folder itself", full)
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
			return nil
		}
		digest, err := c.client.CopyFile(ctx, full, "", nil)
		if err != nil {
			return err
		}
		file, err := c.stored(bundle.File{Source: at.source + "/" + name, Digest: digest})
		files = append(files, file...)
		return err
	})
	if err == nil && len(files) == 0 {
		err = errors.New("the folder holds no .yaml, .yml or .json file")
	}
	return files, err
}
