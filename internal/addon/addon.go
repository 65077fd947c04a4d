// Package addon installs the pod network, manifests and Helm charts in a cluster, and waits for them.
package addon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const defaultTimeout = 5 * time.Minute

// Addon is ready to be applied.
type Addon struct {
	Name string
	// Revision changes with the content, values and namespace, and with nothing else.
	Revision string
	// Network is true for the built-in pod network.
	Network bool

	namespace string
	timeout   time.Duration
	// For a chart, objects are an offline rendering, which is never applied. extras are its hooks and an upgrade's objects.
	objects, extras []object
	chart           *helmChart
	warnings        []string
	secrets         mask
}

// Load reads and checks a cluster's add-ons, in order, and reports all that is wrong with them. It uses no network.
// With nil secrets, a chart that has a valuesRef gives its images and cannot be applied.
func Load(spec *v1alpha1.KKClusterSpec, artifacts *bundle.Manifest, blobs blob.Store, secrets map[v1alpha1.SecretKey][]byte) ([]*Addon, error) {
	l := loader{version: spec.Version, artifacts: artifacts, blobs: blobs, secrets: secrets}
	if spec.Network.Plugin != v1alpha1.NetworkNone {
		network, err := kubeRouter(spec)
		if err != nil {
			return nil, fmt.Errorf("kube-router: %w", err)
		}
		l.loaded = append(l.loaded, network)
	}
	var problems []error
	for _, wanted := range spec.Addons {
		a := &Addon{
			Name: wanted.Name, namespace: cmp.Or(wanted.Namespace, "default"),
			timeout: cmp.Or(time.Duration(wanted.TimeoutSeconds)*time.Second, defaultTimeout),
		}
		if err := l.load(a, wanted); err != nil {
			problems = append(problems, a.fail(err))
		} else {
			l.loaded = append(l.loaded, a)
		}
	}
	if err := errors.Join(append(problems, duplicates(l.loaded)...)...); err != nil {
		return nil, err
	}
	return l.loaded, nil
}

type loader struct {
	version   string
	artifacts *bundle.Manifest
	blobs     blob.Store
	secrets   map[v1alpha1.SecretKey][]byte
	loaded    []*Addon
}

func (l *loader) load(a *Addon, wanted v1alpha1.Addon) error {
	if slices.ContainsFunc(l.loaded, func(other *Addon) bool { return other.Name == a.Name }) {
		return errors.New("the pod network or another add-on has this name; choose another")
	}
	kind := bundle.Resources
	if wanted.Chart != nil {
		kind = bundle.Chart
	}
	var files []bundle.File
	if l.artifacts != nil {
		for _, file := range l.artifacts.Files {
			if file.Kind == kind && file.Name == a.Name {
				files = append(files, file)
			}
		}
	}
	if len(files) == 0 {
		return fmt.Errorf("no %s was fetched for it; make a new bundle from this cluster's file", kind)
	}
	if wanted.Chart != nil {
		return l.loadChart(a, wanted.Chart, files[0])
	}
	var problems []error
	for _, file := range files {
		data, err := l.blobs.Read(file.Digest)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", file.Source, err))
			continue
		}
		objects, warnings, err := parse(file.Source, data)
		a.objects, a.warnings = append(a.objects, objects...), append(a.warnings, warnings...)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	if len(a.objects) == 0 {
		return errors.New("its manifests hold no object; to remove what it installed, take it out of spec.addons")
	}
	return a.sealManifests()
}

// sealManifests derives the rest from a.objects. Comments and layout do not reach the revision.
func (a *Addon) sealManifests() error {
	content := make([]map[string]any, len(a.objects))
	for i, o := range a.objects {
		if o.GetName() == "" {
			return fmt.Errorf("%s: generateName would make another %s on every run; give it a name", o.origin, o.GetKind())
		}
		content[i] = o.Object
	}
	a.secrets = secretsIn(a.objects)
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	a.Revision, err = revision(len(a.secrets) > 0, []byte(a.namespace), text)
	return err
}

// duplicates refuses an object that two add-ons would take from each other, or that one defines in two ways.
func duplicates(addons []*Addon) []error {
	type place struct {
		addon *Addon
		object
	}
	var problems []error
	seen := map[ref]place{}
	for _, a := range addons {
		for _, o := range a.objects {
			id := o.ref(a.namespace)
			first, again := seen[id.key()]
			seen[id.key()] = place{a, o}
			if !again || (first.addon != a && id.foundation()) || (first.addon == a && o.same(first.object)) {
				continue
			}
			problems = append(problems, a.fail(fmt.Errorf("%s: %s is also defined by add-on %s, at %s; keep one of them",
				o.origin, id, first.addon.Name, first.origin)))
		}
	}
	return problems
}

// fail names the add-on in err, and hides the secrets that a template or a server may have quoted.
func (a *Addon) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("add-on %s: %w", a.Name, a.secrets.hide(err))
}
