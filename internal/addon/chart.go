package addon

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helm "helm.sh/helm/v4/pkg/release/v1"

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
	if a.extras, err = hooksButTests(release); err != nil {
		return err
	}
	// Some charts have hooks for an upgrade only. Offline that may not render, which says nothing against the chart.
	if render(context.Background(), engine.Engine{CustomTemplateFuncs: doubts.functions()}, release, capabilities, false) == nil {
		objects, _ := releaseObjects(release)
		hooks, _ := hooksButTests(release)
		a.extras = slices.Concat(a.extras, objects, hooks)
	}
	return nil
}

func hooksButTests(release *helm.Release) ([]object, error) {
	var all []object
	for _, hook := range release.Hooks {
		if slices.ContainsFunc(hook.Events, func(event helm.HookEvent) bool { return event != helm.HookTest }) {
			objects, err := parseRendered(hook.Path, hook.Manifest)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return all, nil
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
