package addon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

type helmChart struct {
	// archive is loaded anew for each rendering, since Helm removes disabled subcharts from a loaded chart.
	archive []byte
	values  map[string]any
	// incomplete is set if the valuesRef was not given.
	incomplete bool
	crds       []object
}

func (l *loader) loadChart(a *Addon, wanted *v1alpha1.Chart, file bundle.File) (err error) {
	if err := chartutil.ValidateReleaseName(a.Name); err != nil {
		return err
	}
	h := &helmChart{values: map[string]any{}}
	a.chart = h
	if h.archive, err = l.blobs.Read(file.Digest); err != nil {
		return fmt.Errorf("%s: %w", file.Source, err)
	}
	c, err := chartloader.LoadArchive(bytes.NewReader(h.archive))
	if err == nil {
		err = installable(c)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Source, err)
	}
	if wanted.Values != nil {
		if h.values, err = chartloader.LoadValues(bytes.NewReader(wanted.Values.Raw)); err != nil {
			return fmt.Errorf("its values must be a map: %w", err)
		}
	}
	if key := wanted.ValuesRef; key != nil {
		text, found := l.secrets[*key]
		if !found && l.secrets != nil {
			return fmt.Errorf("its valuesRef names key %s of Secret %s, which was not found", key.Key, key.Name)
		}
		hidden, err := chartloader.LoadValues(bytes.NewReader(text))
		if err != nil {
			// The parser's own message may quote the secret.
			return fmt.Errorf("key %s of Secret %s must hold a YAML map of values", key.Key, key.Name)
		}
		h.values, h.incomplete, a.secrets = chartloader.MergeMaps(h.values, hidden), !found, a.secrets.with(hidden)
	}
	values, err := json.Marshal(h.values)
	if err != nil {
		return err
	}
	parts := [][]byte{[]byte(a.namespace), values}
	for _, file := range chartFiles(c) {
		parts = append(parts, []byte(file.Name), file.Data)
	}
	if a.Revision, err = revision(wanted.ValuesRef != nil, parts...); err != nil {
		return err
	}
	return l.preview(a)
}

// preview renders a chart as for a new cluster that has the earlier add-ons.
func (l *loader) preview(a *Addon) error {
	h := a.chart
	release, err := h.prepare(a.Name, a.namespace)
	if err != nil {
		return err
	}
	for _, crd := range release.Chart.CRDObjects() {
		objects, _, err := parse(crd.Filename, crd.File.Data)
		if err != nil {
			return err
		}
		for _, o := range objects {
			o.shared = true
			h.crds = append(h.crds, o)
		}
	}
	if !h.incomplete {
		values, err := commonutil.CoalesceValues(release.Chart, h.values)
		if err != nil {
			return err
		}
		if a.warnings, err = checkValues(release.Chart, values); err != nil {
			return err
		}
	}
	known := slices.Clone(h.crds)
	for _, earlier := range l.loaded {
		known = append(known, earlier.objects...)
	}
	capabilities, err := capabilities(l.version, offlineAPIs(known))
	if err != nil {
		return err
	}
	var doubts objections
	err = render(context.Background(), engine.Engine{CustomTemplateFuncs: doubts.functions()}, release, capabilities, true)
	switch {
	case len(doubts.missing) > 0 && !h.incomplete && !doubts.lookedUp:
		return fmt.Errorf("the chart needs more values: %s", strings.Join(doubts.missing, "; "))
	case err != nil && len(doubts.refusals) > 0:
		return fmt.Errorf("the chart refuses its values: %s\n%w", doubts.refusals[0], err)
	case err != nil && h.incomplete:
		return fmt.Errorf("%w\nits images are found without the valuesRef, so give stand-ins under values", err)
	case err != nil:
		return err
	case !h.incomplete:
		for _, doubt := range slices.Concat(doubts.missing, doubts.refusals) {
			a.warnings = append(a.warnings, "rendered without a cluster, the chart objects: "+doubt)
		}
	}
	objects, err := releaseObjects(release)
	if err != nil {
		return err
	}
	a.objects = slices.Concat(h.crds, objects)
	for _, hook := range release.Hooks {
		if slices.ContainsFunc(hook.Events, func(event helm.HookEvent) bool { return event != helm.HookTest }) {
			objects, err := parseRendered(hook.Path, hook.Manifest)
			if err != nil {
				return err
			}
			a.hooks = append(a.hooks, objects...)
		}
	}
	return nil
}

// objections gathers what a chart says against its values. Offline it may be wrong, for want of a cluster or a Secret.
type objections struct {
	missing, refusals []string
	lookedUp          bool
}

func (o *objections) functions() template.FuncMap {
	note := func(list *[]string, message string) string {
		if !slices.Contains(*list, message) {
			*list = append(*list, message)
		}
		return ""
	}
	return template.FuncMap{
		"fail": func(message string) string { return note(&o.refusals, message) },
		"required": func(message string, value any) any {
			if value == nil || value == "" {
				return note(&o.missing, message)
			}
			return value
		},
		"lookup": func(_, _, _, _ string) map[string]any {
			o.lookedUp = true
			return map[string]any{}
		},
	}
}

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
	for i, text := range strings.Split("\n"+release.Manifest, "\n"+sourceMarker) {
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
