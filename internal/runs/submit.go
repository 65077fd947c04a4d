package runs

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Submit stores a run. A Pipeline with no name gets one from its generateName or its first playbook,
// and will be pruned. If hosts is set, it is stored as an Inventory that the Pipeline owns.
//
// The Pipeline comes first, so that it owns whatever a crash leaves. The input comes last: with it the run can be resumed.
func (c *Client) Submit(ctx context.Context, p *v1alpha1.Pipeline, hosts *v1alpha1.InventorySpec, input []byte) error {
	inventoryName := withSuffix(p.Name)
	if p.Name == "" {
		if p.GenerateName == "" && len(p.Spec.Playbooks) > 0 {
			file := filepath.Base(p.Spec.Playbooks[0])
			p.GenerateName = strings.TrimSuffix(file, filepath.Ext(file))
		}
		p.Name, p.GenerateName = withSuffix(p.GenerateName), ""
		inventoryName = p.Name
		metav1.SetMetaDataLabel(&p.ObjectMeta, consts.PruneLabel, "true")
	}
	if hosts != nil {
		p.Spec.InventoryRef = &v1alpha1.Reference{Name: inventoryName}
	}
	p.Spec.Source.Upload = runstore.Describe(input)
	if err := c.create(ctx, p); err != nil {
		return err
	}
	return c.storeParts(ctx, p, hosts, input)
}

func (c *Client) storeParts(ctx context.Context, p *v1alpha1.Pipeline, hosts *v1alpha1.InventorySpec, input []byte) error {
	store := runstore.Of(c.API, p)
	if hosts != nil {
		err := kube.Retry(ctx, func() error {
			return c.API.Create(ctx, &v1alpha1.Inventory{ObjectMeta: store.Owned(p.Spec.InventoryRef.Name), Spec: *hosts})
		})
		if client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("storing the run's inventory: %w", err)
		}
	}
	return store.PutInput(ctx, input)
}

func (c *Client) create(ctx context.Context, p *v1alpha1.Pipeline) error {
	created := time.Now().UTC().Format(time.RFC3339Nano)
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, consts.CreatedAnnotation, created)
	err := c.API.Create(ctx, p)
	if kube.Transient(err) {
		// The store may have changed hands, but a cluster that was never there is not worth a long wait.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		err = kube.Retry(brief, func() error { return c.API.Create(ctx, p) })
	}
	if !apierrors.IsAlreadyExists(err) {
		return kube.Explain(err)
	}
	if err := kube.Get(ctx, c.API, client.ObjectKeyFromObject(p), p); err != nil || p.Annotations[consts.CreatedAnnotation] == created {
		return err
	}
	return fmt.Errorf("there is already a run %q; choose another name, `kk resume %[1]s`, or `kk delete %[1]s`", p.Name)
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func withSuffix(stem string) string {
	stem = notInNames.ReplaceAllString(strings.ToLower(stem), "-")
	if stem = strings.Trim(stem[:min(len(stem), 40)], "-"); stem == "" {
		stem = "run"
	}
	return stem + "-" + rand.String(5)
}
