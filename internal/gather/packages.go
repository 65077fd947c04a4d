package gather

import (
	"bufio"
	"errors"
	"fmt"
	"path"

	"kk.dev/kk/internal/bundle"
)

func (c *collector) packages() []need {
	var needs []need
	for _, text := range c.spec.Packages {
		at, err := c.locate(text)
		name := path.Base(at.path)
		if at.url != nil {
			name = path.Base(at.url.Path)
		}
		read := map[string]packageReader{".deb": readDeb, ".rpm": readRPM}[path.Ext(name)]
		if err == nil && read == nil {
			err = errors.New("its name must end in .deb or .rpm")
		}
		n := at.need(c, func(f *bundle.File) error { return c.inspectPackage(f, read) })
		n.what, n.kind, n.name, n.err = "package "+at.source, bundle.Package, name, err
		needs = append(needs, n)
	}
	return needs
}

// packageReader returns what a package says of itself.
type packageReader func(*bufio.Reader) (version, arch string, err error)

func (c *collector) inspectPackage(f *bundle.File, read packageReader) error {
	file, err := c.Blobs.Open(f.Digest)
	if err != nil {
		return err
	}
	defer file.Close()
	version, arch, err := read(bufio.NewReader(file))
	if err != nil {
		return err
	}
	f.Version = version
	switch arch {
	case "all", "noarch":
	case "amd64", "x86_64":
		f.Arch = "amd64"
	case "arm64", "aarch64":
		f.Arch = "arm64"
	default:
		return fmt.Errorf("it is for %q, and hosts are amd64 or arm64", arch)
	}
	return nil
}

// checkPackages refuses two packages that one host would get under the same name.
func checkPackages(files []bundle.File) error {
	var problems []error
	for i, a := range files {
		for _, b := range files[:i] {
			if a.Kind == bundle.Package && b.Kind == a.Kind && a.Name == b.Name && (a.Arch == b.Arch || a.Arch == "" || b.Arch == "") {
				problems = append(problems, fmt.Errorf("packages %s and %s have the same file name; keep one, or rename it", b.Source, a.Source))
			}
		}
	}
	return errors.Join(problems...)
}
