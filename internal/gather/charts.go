package gather

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"kk.dev/kk/internal/addon"
	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const maxChartIndex = 128 << 20

func (c *collector) chart(name string, chart *v1alpha1.Chart) need {
	var n need
	var source string
	switch {
	case strings.HasPrefix(chart.Source, ociScheme):
		n, source = c.ociChart(chart.Source, chart.Version)
	case chart.Repository != "":
		n, source = c.repositoryChart(chart)
	default:
		n, source = c.plainChart(chart)
	}
	n.what = fmt.Sprintf("chart %s of add-on %s", strings.TrimSpace(source+" "+chart.Version), name)
	n.kind, n.name, n.key = bundle.Chart, name, n.key+" "+chart.Version
	n.matches = func(f bundle.File) bool {
		return f.Source == source && (chart.Version == "" || newest([]string{f.Version}, chart.Version) != "")
	}
	return n
}

// plainChart is a folder, or the path or URL of an archive.
func (c *collector) plainChart(chart *v1alpha1.Chart) (need, string) {
	at, err := c.locate(chart.Source)
	inspect := func(f *bundle.File) error { return c.inspectChart(f, chart.Version) }
	n := at.need(c, inspect)
	if n.err = err; isFolder(at.path) {
		n.fetch = func(ctx context.Context, _ *download.Bar) ([]bundle.File, error) {
			var packed bytes.Buffer
			if err := addon.PackChart(at.path, &packed); err != nil {
				return nil, err
			}
			digest, err := keep(ctx, c.client, packed.Bytes())
			if err != nil {
				return nil, err
			}
			return c.storedChart(at.source, digest, chart.Version)
		}
	}
	return n, at.source
}

func keep(ctx context.Context, client *download.Client, data []byte) (blob.Digest, error) {
	return client.Copy(ctx, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), blob.Of(data), nil)
}

func (c *collector) storedChart(source string, digest blob.Digest, version string) ([]bundle.File, error) {
	files, err := c.stored(bundle.File{Source: source, Digest: digest})
	if err != nil {
		return nil, err
	}
	return files, c.inspectChart(&files[0], version)
}

// inspectChart reads the chart's version, which must suit the wanted one, if there is one.
func (c *collector) inspectChart(f *bundle.File, wanted string) error {
	file, err := c.Blobs.Open(f.Digest)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := readFromTar(file, func(name string) bool {
		top, _ := path.Match("*/Chart.yaml", path.Clean(name))
		return top
	})
	var metadata struct{ Version string }
	if err == nil {
		err = yaml.Unmarshal([]byte(text), &metadata)
	}
	if err != nil {
		return fmt.Errorf("it is not a chart's archive, as its Chart.yaml cannot be read: %w", err)
	}
	if f.Version = metadata.Version; wanted != "" && newest([]string{f.Version}, wanted) == "" {
		return fmt.Errorf("its version is %s", f.Version)
	}
	return nil
}

// indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version, Digest string
	URLs            []string
}

func (c *collector) repositoryChart(chart *v1alpha1.Chart) (need, string) {
	repository, err := download.Parse(chart.Repository)
	if err != nil {
		return need{err: fmt.Errorf("repository: %w", err)}, chart.Source
	}
	source := download.Public(repository.JoinPath(chart.Source))
	index := repository.JoinPath("index.yaml")
	from := func(ctx context.Context, m fileMirror, bar *download.Bar) (blob.Digest, error) {
		text, _, err := c.client.Read(ctx, m.request(index), maxChartIndex)
		if err != nil {
			return "", err
		}
		entry, err := findInIndex(text, chart.Source, chart.Version)
		if err != nil {
			return "", err
		}
		archive, err := archiveURL(index, entry.URLs[0])
		if err != nil {
			return "", err
		}
		var want blob.Digest
		if entry.Digest != "" {
			want = blob.Digest("sha256:" + strings.TrimPrefix(entry.Digest, "sha256:"))
		}
		return c.client.Store(ctx, m.request(archive), want, bar)
	}
	return need{key: source, fetch: func(ctx context.Context, bar *download.Bar) ([]bundle.File, error) {
		digest, err := fromMirrors(c, func(m fileMirror) (blob.Digest, error) { return from(ctx, m, bar) })
		if err != nil {
			return nil, err
		}
		return c.storedChart(source, digest, "")
	}}, source
}

func findInIndex(text []byte, name, wanted string) (indexEntry, error) {
	var index struct{ Entries map[string][]indexEntry }
	if err := yaml.Unmarshal(text, &index); err != nil || index.Entries == nil {
		return indexEntry{}, errors.New("the repository's index.yaml is not a list of charts")
	}
	entries := slices.DeleteFunc(index.Entries[name], func(e indexEntry) bool { return len(e.URLs) == 0 })
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("the repository has no chart %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(index.Entries))))
	}
	var versions []string
	for _, e := range entries {
		versions = append(versions, e.Version)
	}
	version, err := pickVersion(versions, wanted)
	if err != nil {
		return indexEntry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}

// archiveURL resolves an index's link. The repository's login and query go only to the repository's own server.
func archiveURL(index *url.URL, link string) (*url.URL, error) {
	u, err := index.Parse(link)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" && u.Scheme != index.Scheme {
		return nil, errors.New("the index's link to it is not an HTTP URL; if the chart is in a registry, give its oci:// name as the source")
	}
	if u.Scheme == index.Scheme && u.Host == index.Host {
		u.User, u.RawQuery = index.User, cmp.Or(u.RawQuery, index.RawQuery)
	}
	return u, nil
}

func pickVersion(versions []string, wanted string) (string, error) {
	if version := newest(versions, wanted); version != "" {
		return version, nil
	}
	if latest := newest(versions, ">=0.0.0-0"); latest != "" {
		return "", fmt.Errorf("there is no such version; the newest is %s", latest)
	}
	return "", errors.New("it has no versions")
}

// newest returns the version that is spelt as wanted, or else the highest in that range, or "". No range means any release.
func newest(versions []string, wanted string) string {
	if wanted != "" && slices.Contains(versions, wanted) {
		return wanted
	}
	allowed, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return ""
	}
	var best *semver.Version
	for _, text := range versions {
		if v, err := semver.NewVersion(text); err == nil && allowed.Check(v) && (best == nil || v.GreaterThan(best)) {
			best = v
		}
	}
	if best == nil {
		return ""
	}
	return best.Original()
}
