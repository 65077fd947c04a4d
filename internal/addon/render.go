package addon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

// prepare returns a first release, not yet rendered.
func (h *helmChart) prepare(name, namespace string) (*helm.Release, error) {
	c, err := chartloader.LoadArchive(bytes.NewReader(h.archive))
	if err != nil {
		return nil, err
	}
	return &helm.Release{
		Name: name, Namespace: namespace, Version: 1, Chart: c, Config: h.values,
		Info: &helm.Info{}, ApplyMethod: string(helm.ApplyMethodServerSideApply),
	}, chartutil.ProcessDependencies(c, h.values)
}

// render fills in a release's manifest, hooks and notes.
func render(ctx context.Context, renderer engine.Engine, release *helm.Release, capabilities *common.Capabilities, install bool) error {
	c := release.Chart
	if needs, have := c.Metadata.KubeVersion, capabilities.KubeVersion.String(); needs != "" && !chartutil.IsCompatibleRange(needs, have) {
		return fmt.Errorf("the chart is for Kubernetes %s, and the cluster is %s; choose another version of the chart", needs, have)
	}
	// Helm's own check of the schema would fetch remote references.
	values, err := commonutil.ToRenderValuesWithSchemaValidation(c, release.Config, common.ReleaseOptions{
		Name: release.Name, Namespace: release.Namespace, Revision: release.Version, IsInstall: install, IsUpgrade: !install,
	}, capabilities, true)
	if err != nil {
		return err
	}
	files, err := renderer.RenderWithContext(ctx, c, values)
	if err != nil {
		return err
	}
	release.Info.Notes = files[path.Join(c.Name(), "templates", "NOTES.txt")]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, manifest := range manifests {
		fmt.Fprintf(&text, "%s%s\n%s\n", sourceMarker, manifest.Name, manifest.Content)
	}
	release.Hooks, release.Manifest = hooks, text.String()
	return nil
}

// sourceMarker begins each document of a release's manifest, and is followed by the template's path.
const sourceMarker = "---\n# Source: "

func releaseObjects(release *helm.Release) ([]object, error) {
	var objects []object
	var problems []error
	for i, text := range strings.Split("\n"+strings.TrimSuffix(release.Manifest, "\n"), "\n"+sourceMarker) {
		source := ""
		if i > 0 {
			source, text, _ = strings.Cut(text, "\n")
		}
		found, err := parseRendered(cmp.Or(source, release.Name), text+"\n")
		objects, problems = append(objects, found...), append(problems, err)
	}
	return objects, errors.Join(problems...)
}

// parseRendered gives objects no line, as those of the output are not the template's.
func parseRendered(source, text string) ([]object, error) {
	objects, _, err := parse("the output of "+source, []byte(text))
	for i := range objects {
		objects[i].origin = source
	}
	return objects, err
}
