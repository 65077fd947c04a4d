package gather

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
)

const (
	maxConfig  = 16 << 20
	maxNesting = 4
)

// origin is a registry's repository or an OCI layout.
type origin interface {
	// manifest returns the one with a tag or a digest. It checks a digest.
	manifest(ctx context.Context, id string) (*manifest, error)
	// blob brings a config or a layer into the store.
	blob(ctx context.Context, d blob.Digest, bar *download.Bar) error
}

// puller brings one architecture of an image into the store, with its bytes unchanged, and so its digests.
type puller struct {
	from   origin
	client *download.Client
	blobs  blob.Store
	arch   string
	bar    *download.Bar
}

// pull keeps the index only if the image's name is pinned to it, as containerd then needs it to find the image.
func (p puller) pull(ctx context.Context, top *manifest, pinned bool) (image bundle.Image, err error) {
	depth := maxNesting
	if pinned {
		depth = 1
	}
	m, err := p.choose(ctx, top, depth)
	if err != nil {
		return image, err
	}
	group, layersCtx := errgroup.WithContext(ctx)
	for _, layer := range m.Layers {
		group.Go(func() error { return p.from.blob(layersCtx, layer.Digest, p.bar) })
	}
	if err := group.Wait(); err != nil {
		return image, err
	}
	if image, err = keepImage(ctx, p.client, m); err == nil && pinned && top.isIndex() {
		image.Index, err = keep(ctx, p.client, top.raw)
	}
	return image, err
}

func keepImage(ctx context.Context, client *download.Client, m *manifest) (bundle.Image, error) {
	digest, err := keep(ctx, client, m.raw)
	image := bundle.Image{Digest: digest, MediaType: m.MediaType, Size: int64(len(m.raw)) + m.Config.Size}
	for _, layer := range m.Layers {
		image.Size += layer.Size
	}
	return image, err
}

// choose returns the manifest for the architecture, looking through at most depth indexes.
func (p puller) choose(ctx context.Context, m *manifest, depth int) (*manifest, error) {
	if !m.isIndex() {
		return m, p.checkConfig(ctx, m.Config)
	}
	if depth == 0 {
		return nil, errors.New("its indexes are nested too deeply; name the inner one by its digest")
	}
	others := &platformError{}
	for _, d := range m.Manifests {
		if d.Platform != nil && !d.Platform.suits(p.arch) {
			if a, partial := p.from.(*archive); !partial || a.has(d.Digest) {
				others.has = append(others.has, d.Platform.String())
			}
			continue
		}
		child, err := p.from.manifest(ctx, string(d.Digest))
		if errors.Is(err, errNotInArchive) { // docker save writes the whole index, but only the platforms that were pulled
			continue
		}
		if err == nil {
			child, err = p.choose(ctx, child, depth-1)
		}
		other, wrong := errors.AsType[*platformError](err)
		if !wrong {
			return child, err
		}
		others.has = append(others.has, other.has...)
	}
	return nil, others
}

// checkConfig believes the config rather than the index, since a tag for one architecture has no index.
func (p puller) checkConfig(ctx context.Context, d descriptor) error {
	if !types.MediaType(d.MediaType).IsConfig() || d.Size > maxConfig {
		return fmt.Errorf("it is not a container image: its config is of the type %q", d.MediaType)
	}
	if err := p.from.blob(ctx, d.Digest, p.bar); err != nil {
		return err
	}
	data, err := p.blobs.Read(d.Digest)
	if err == nil {
		_, err = parseConfig(data, p.arch)
	}
	return err
}

type imageConfig struct {
	platform
	RootFS struct {
		DiffIDs []blob.Digest `json:"diff_ids"`
	}
}

func parseConfig(data []byte, arch string) (config imageConfig, err error) {
	if err := json.Unmarshal(data, &config); err != nil {
		return config, fmt.Errorf("its config cannot be read: %w", err)
	}
	if !config.suits(arch) {
		return config, &platformError{[]string{config.String()}}
	}
	return config, nil
}
