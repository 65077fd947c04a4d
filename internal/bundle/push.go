package bundle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"kk.dev/kk/internal/blob"
)

const parallelUploads = 4

// Pushed says where an image, or the artifact of files, now is.
type Pushed struct{ Name, To string }

// push is the state of one Push.
type push struct {
	*Registry
	bundle *Bundle
	store  blob.Store
	// found holds a repository that is known to have a blob.
	found map[blob.Digest]name.Repository
}

// Push fills a registry. What a delta leaves out may be there already, in the store, or in a bundle opened with it.
// Nothing is sent until all is found and checked, and no tag moves until every blob is there.
// With an error it returns what was pushed nonetheless.
func (b *Bundle) Push(ctx context.Context, to *Registry, store blob.Store, progress func(done, total int64)) ([]Pushed, error) {
	p := &push{Registry: to, bundle: b, store: store, found: map[blob.Digest]name.Repository{}}
	local, err := p.locate(ctx)
	if err != nil {
		return nil, to.explain(err)
	}
	if err := b.forEach(ctx, local, store, nil, verifyBlob); err != nil {
		return nil, err
	}
	if err := p.uploadBlobs(ctx, progress); err != nil {
		return nil, to.explain(err)
	}
	var pushed []Pushed
	var problems []error
	for _, t := range b.layout.targets {
		if where, err := p.putManifests(ctx, t); err != nil {
			problems = append(problems, to.explain(fmt.Errorf("cannot push %s: %w", t.name, err)))
		} else {
			pushed = append(pushed, Pushed{t.name, where})
		}
	}
	return pushed, errors.Join(problems...)
}

// locate seeks in the registry what no bundle holds, and returns the items that must come from this machine.
func (p *push) locate(ctx context.Context) (local []*item, err error) {
	var others []name.Repository
	if p.bundle.Manifest.Base != "" {
		if others, err = p.baseRepositories(ctx); err != nil {
			return nil, err
		}
	}
	for _, it := range p.bundle.layout.items {
		if p.bundle.holder(it.Digest) == nil {
			var own []name.Repository
			for _, t := range p.bundle.layout.targets {
				if slices.Contains(t.blobs, it) {
					own = append(own, p.repository(t.ref))
				}
			}
			if err := p.seek(ctx, it.Digest, append(own, others...)); err != nil {
				return nil, err
			}
		}
		if _, ok := p.found[it.Digest]; !ok {
			local = append(local, it)
		}
	}
	return local, p.bundle.lacking(p.bundle.absent(local, p.store), "the registry and the blob store")
}

// baseRepositories returns where a push of the base put its images: one that is gone since may share a layer.
func (p *push) baseRepositories(ctx context.Context) ([]name.Repository, error) {
	layer, err := p.puller.Layer(ctx, p.repository(reference{}).Digest(string(p.bundle.Manifest.Base)))
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxManifest))
	if err != nil {
		return nil, err
	}
	base, err := decodeManifest(text)
	if err != nil {
		return nil, fmt.Errorf("the base in the registry: %w", err)
	}
	repositories := []name.Repository{p.repository(reference{})}
	for _, image := range base.Images {
		ref, _ := parseName(image.Name) // decodeManifest has checked it
		repositories = append(repositories, p.repository(ref))
	}
	return slices.Compact(repositories), nil
}

func (p *push) seek(ctx context.Context, digest blob.Digest, repositories []name.Repository) error {
	for _, repository := range repositories {
		layer, err := p.puller.Layer(ctx, repository.Digest(string(digest)))
		if err != nil {
			return err
		}
		if _, err := layer.Size(); err == nil {
			p.found[digest] = repository
			return nil
		} else if !hasStatus(err, http.StatusNotFound) {
			return err
		}
	}
	return nil
}

// uploadBlobs sends each blob once, and then has the registry mount it in the other repositories that need it.
func (p *push) uploadBlobs(ctx context.Context, report func(done, total int64)) error {
	type upload struct {
		*item
		to name.Repository
	}
	var sent, mounted []upload
	progress := &meter{ctx: ctx, report: report}
	for _, t := range p.bundle.layout.targets {
		for _, it := range t.blobs {
			u := upload{it, p.repository(t.ref)}
			if from, ok := p.found[it.Digest]; !ok {
				p.found[it.Digest], sent = u.to, append(sent, u)
				progress.total += it.Size
			} else if from != u.to && !slices.Contains(mounted, u) {
				mounted = append(mounted, u)
			}
		}
	}
	for _, uploads := range [][]upload{sent, mounted} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelUploads)
		for _, u := range uploads {
			group.Go(func() error {
				if err := p.upload(ctx, u.item, u.to, progress); err != nil {
					return fmt.Errorf("cannot push %s: %w", u.of, err)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (p *push) upload(ctx context.Context, it *item, to name.Repository, progress *meter) error {
	from := p.found[it.Digest]
	source := &pushedBlob{it: it, open: func() (io.ReadCloser, error) { return p.open(ctx, it, from) }}
	layer, err := partial.CompressedToLayer(source)
	if err != nil {
		return err
	}
	if from != to {
		return p.pusher.Upload(ctx, to, &remote.MountableLayer{Layer: layer, Reference: from.Digest(string(it.Digest))})
	}
	source.progress = progress
	if err := p.pusher.Upload(ctx, to, layer); err != nil {
		return err
	}
	source.reach(it.Size) // it may have been there already
	return nil
}

// open prefers this machine's copy, if a registry will not mount a blob.
func (p *push) open(ctx context.Context, it *item, from name.Repository) (io.ReadCloser, error) {
	if it.text != nil {
		return io.NopCloser(bytes.NewReader(it.text)), nil
	}
	if holder := p.bundle.holder(it.Digest); holder != nil {
		return io.NopCloser(holder.section(it.Digest)), nil
	}
	if p.store.Verify(it.Digest) == nil {
		return p.store.Open(it.Digest)
	}
	layer, err := p.puller.Layer(ctx, from.Digest(string(it.Digest)))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// putManifests names a target whose blobs are there, and returns the name to pull it by.
func (p *push) putManifests(ctx context.Context, t *target) (string, error) {
	repository := p.repository(t.ref)
	tag := repository.Tag(digestTag(cmp.Or(t.ref.digest, p.bundle.Digest)))
	if t.ref.tag != "" && t.ref.digest == "" {
		tag = repository.Tag(t.ref.tag)
	}
	for _, it := range t.manifests {
		if it == t.root {
			continue
		}
		if err := p.pusher.Put(ctx, repository.Digest(string(it.Digest)), pushedManifest{it}); err != nil {
			return "", err
		}
	}
	err := p.pusher.Put(ctx, tag, pushedManifest{t.root})
	if t.partial && hasStatus(err, http.StatusBadRequest, http.StatusNotFound) {
		return "", fmt.Errorf("its digest is that of an index with platforms that the bundle lacks, which the registry refuses: %w\n"+
			"  Let the registry accept such indexes, or pin one platform's digest instead, such as %s", err, t.manifests[0].Digest)
	}
	if t.ref.digest != "" {
		return repository.Digest(string(t.ref.digest)).Name(), err
	}
	return tag.Name(), err
}
