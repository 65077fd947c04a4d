package gather

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func chartFiles(version string) map[string]string {
	return map[string]string{
		"web/Chart.yaml":         "apiVersion: v2\nname: web\nversion: " + version + "\n",
		"web/values.yaml":        "image: app:1\n",
		"web/templates/job.yaml": job("{{ .Values.image }}"),
	}
}

func chartOf(t *testing.T, version string) string { return gzipped(t, tarOf(t, chartFiles(version))) }

func TestManifestsKeepTheirOrderAndGiveTheirImages(t *testing.T) {
	w := newWorld(t)
	for i, name := range []string{"jobs/b.yml", "jobs/a/deep.yaml", "first.yaml"} {
		w.write(name, job(fmt.Sprint("app:", i)))
		push(t, w.registry, fmt.Sprint("library/app:", i), newImage(t, "linux/amd64"))
	}
	w.write("jobs/README.md", "words")
	w.write("jobs/.git/config.json", "{")
	w.publish("https://files.example/last.yaml", job("registry.k8s.io/pause:3.10.1"))
	w.spec.Addons = []v1alpha1.Addon{{Name: "db", Manifests: []string{"first.yaml", "jobs", "https://files.example/last.yaml"}}}
	m := w.collect()
	var sources []string
	for _, f := range filesIn(m, bundle.Resources) {
		sources = append(sources, f.Source)
	}
	require.Equal(t, []string{"first.yaml", "jobs/a/deep.yaml", "jobs/b.yml", "https://files.example/last.yaml"}, sources)
	require.Equal(t, bundle.Workload, imageIn(t, m, app, "").Use)

	w.write("empty/README.md", "words")
	w.spec.Addons[0].Manifests = []string{"empty"}
	w.refuses("holds no .yaml")
}

func chartWorld(t *testing.T) *world {
	w := newWorld(t)
	push(t, w.registry, "library/app:1", newImage(t, "linux/amd64"))
	index := "apiVersion: v1\nentries:\n  web:\n"
	for _, version := range []string{"1.2.0", "1.10.0+b", "2.0.0", "3.0.0-rc.1"} {
		archive := chartOf(t, version)
		w.publish("https://charts.example/stable/web-"+version+".tgz", archive)
		index += fmt.Sprintf("  - {version: %s, urls: [web-%[1]s.tgz], digest: %s}\n", version, blob.Of([]byte(archive)).Hex())
		artifact, err := mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), helmConfig),
			static.NewLayer([]byte(archive), helmChart))
		require.NoError(t, err)
		push(t, w.registry, "charts/web:"+strings.ReplaceAll(version, "+", "_"), artifact)
	}
	w.publish("https://charts.example/stable/index.yaml", index)
	for name, text := range chartFiles("0.1.0") {
		w.write(name, text)
	}
	w.write("web.tgz", chartOf(t, "0.2.0"))
	return w
}

const (
	stable = "https://charts.example/stable"
	ociWeb = "oci://images.example/charts/web"
)

func TestChartsFromEverySource(t *testing.T) {
	w := chartWorld(t)
	online := w.Options
	for _, c := range []struct {
		chart v1alpha1.Chart
		want  string
	}{
		{v1alpha1.Chart{Source: "web"}, "0.1.0"},
		{v1alpha1.Chart{Source: "web.tgz"}, "0.2.0"},
		{v1alpha1.Chart{Source: stable + "/web-1.2.0.tgz"}, "1.2.0"},
		{v1alpha1.Chart{Source: "web", Repository: stable + "/"}, "2.0.0"},
		{v1alpha1.Chart{Source: "web", Repository: stable, Version: "^1"}, "1.10.0+b"},
		{v1alpha1.Chart{Source: "web", Repository: stable, Version: "3.0.0-rc.1"}, "3.0.0-rc.1"},
		{v1alpha1.Chart{Source: ociWeb}, "2.0.0"},
		{v1alpha1.Chart{Source: ociWeb, Version: "1.10.0+b"}, "1.10.0+b"},
		{v1alpha1.Chart{Source: ociWeb + ":1.2.0"}, "1.2.0"},
		{v1alpha1.Chart{Source: ociWeb, Version: "1.x"}, "1.10.0+b"},
	} {
		w.Options, w.spec.Addons = online, []v1alpha1.Addon{{Name: "web", Chart: &c.chart}}
		m := w.collect()
		require.Equal(t, c.want, filesIn(m, bundle.Chart)[0].Version, c.chart)
		require.Equal(t, bundle.Workload, imageIn(t, m, app, "").Use)
		b := w.bundle(nil)
		require.Zero(t, w.requests.Load(), "the second time")
		w.carry(b)
		require.Equal(t, m, w.collect(), c.chart)
	}
	w.spec.Addons[0].Chart.Version = "2.0.0"
	w.refuses("is not in the bundle, which has " + ociWeb + " 1.10.0+b")
}

func TestChartMistakes(t *testing.T) {
	w := chartWorld(t)
	w.publish(stable+"/web-2.0.0.tgz", chartOf(t, "6.6.6"))
	w.publish(stable+"/page.tgz", "<html>")
	w.publish("https://charts.example/index.yaml", "<html>")
	for want, chart := range map[string]v1alpha1.Chart{
		`no chart "wep"`:           {Source: "wep", Repository: stable},
		"the newest is 3.0.0-rc.1": {Source: "web", Repository: stable, Version: "9.0.0"},
		"and should be":            {Source: "web", Repository: stable, Version: "2.0.0"},
		"not a list of charts":     {Source: "web", Repository: "https://charts.example"},
		"not a chart's archive":    {Source: stable + "/page.tgz"},
		"its version is 0.2.0":     {Source: "web.tgz", Version: "0.3.0"},
		"its URL as repository":    {Source: "stable/web"},
		"neither patterns nor ~":   {Source: "~/web.tgz"},
		"not a Helm chart":         {Source: "oci://docker.io/library/app:1"},
	} {
		w.spec.Addons = []v1alpha1.Addon{{Name: "web", Chart: &chart}}
		w.refuses(want)
	}
}
