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
// The input comes first, so that a crash leaves either no Pipeline or one that can be resumed.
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
	if err := c.reach(ctx, p); err != nil {
		return err
	}
	upload := runstore.Describe(p.Name, input)
	p.Spec.Source.Upload = upload
	err := kube.Explain(runstore.PutInput(ctx, c.API, p.Namespace, upload, input))
	if err == nil {
		err = c.create(ctx, p)
	}
	if err != nil && !kube.Transient(err) {
		// Pruning gets what this cannot.
		_ = runstore.DropInput(ctx, c.API, p.Namespace, upload)
	}
	if err != nil || hosts == nil {
		return err
	}
	err = kube.Retry(ctx, func() error {
		return c.API.Create(ctx, &v1alpha1.Inventory{ObjectMeta: runstore.Of(c.API, p).Owned(inventoryName), Spec: *hosts})
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("storing the run's inventory: %w", err)
	}
	return nil
}

// reach gives the store time to change hands, but a cluster that was never there is not worth a long wait.
func (c *Client) reach(ctx context.Context, p *v1alpha1.Pipeline) error {
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := kube.Retry(brief, func() error { return c.API.Get(ctx, client.ObjectKeyFromObject(p), &v1alpha1.Pipeline{}) })
	return kube.Explain(client.IgnoreNotFound(err))
}

func (c *Client) create(ctx context.Context, p *v1alpha1.Pipeline) error {
	created := time.Now().UTC().Format(time.RFC3339Nano)
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, consts.CreatedAnnotation, created)
	err := kube.Retry(ctx, func() error { return c.API.Create(ctx, p) })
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
