package gather

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"kk.dev/kk/internal/blob"
)

// maxManifest is the most that registries accept.
const maxManifest = 4 << 20

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      blob.Digest       `json:"digest"`
	Size        int64             `json:"size"`
	Platform    *platform         `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// manifest is an image's manifest or an index, in OCI's or Docker's spelling.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
	Manifests     []descriptor `json:"manifests,omitempty"`

	raw []byte
}

// parseManifest takes the media type from the document, or else from what it was served as, or else from its shape.
func parseManifest(data []byte, servedAs string) (*manifest, error) {
	m := &manifest{raw: data}
	if err := json.Unmarshal(data, m); err != nil {
		return nil, fmt.Errorf("its manifest cannot be read: %w", err)
	}
	if m.SchemaVersion != 2 {
		return nil, errors.New("its manifest is in a format that containerd 2 does not run; push it again with a current tool")
	}
	if served := types.MediaType(servedAs); !served.IsImage() && !served.IsIndex() {
		servedAs = string(types.OCIManifestSchema1)
		if m.Manifests != nil {
			servedAs = string(types.OCIImageIndex)
		}
	}
	m.MediaType = cmp.Or(m.MediaType, servedAs)
	parts := m.Manifests
	if !m.isIndex() {
		parts = append(slices.Clone(m.Layers), m.Config)
	}
	for _, d := range parts {
		if err := d.Digest.Check(); err != nil {
			return nil, fmt.Errorf("in its manifest, %w", err)
		}
	}
	return m, nil
}

func (m *manifest) isIndex() bool { return types.MediaType(m.MediaType).IsIndex() }

// platform is part of both a descriptor and an image's config.
type platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Variant      string `json:"variant,omitempty"`
}

// suits is true if every Linux host of an architecture can run it, which leaves out amd64/v3 and arm64/v9.
func (p platform) suits(arch string) bool {
	spellings := map[string][]string{
		"amd64": {"amd64", "amd64/v1", "x86_64"},
		"arm64": {"arm64", "arm64/v8", "arm64/8", "arm64/v8.0", "aarch64", "aarch64/v8"},
	}
	rest, linux := strings.CutPrefix(p.String(), "linux/")
	return linux && slices.Contains(spellings[arch], rest)
}

func (p platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

// platformError says that an image is there, but only for other platforms.
type platformError struct{ has []string }

func (e *platformError) Error() string {
	// Attestations are listed as images for unknown/unknown.
	has := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(e.has))), func(p string) bool { return p == "unknown/unknown" })
	if len(has) == 0 {
		return "it is not there for this architecture"
	}
	return "it is there only for " + strings.Join(has, ", ")
}
