package addon

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
)

// PackChart writes the archive of a chart's folder, less what .helmignore names. Only names and content affect it.
func PackChart(dir string, w io.Writer) error {
	c, err := chartloader.LoadDir(dir)
	if err == nil {
		err = installable(c)
	}
	if err != nil {
		return fmt.Errorf("chart %s: %w", dir, err)
	}
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, file := range chartFiles(c) {
		header := &tar.Header{Name: path.Join(c.Name(), file.Name), Mode: 0o644, Size: int64(len(file.Data)), ModTime: time.Unix(0, 0)}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// chartFiles returns all of a chart's files, its subcharts' too, in order of name.
func chartFiles(c *chart.Chart) []*common.File {
	return slices.SortedFunc(slices.Values(c.Raw), func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
}

func installable(c *chart.Chart) error {
	if c.Metadata.Type == "library" {
		return errors.New("it is a library chart, which cannot be installed")
	}
	var missing []string
	for _, needed := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == needed.Name }) {
			missing = append(missing, needed.Name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("its charts folder lacks %s; run `helm dependency build`", strings.Join(missing, ", "))
	}
	return nil
}
