package gather

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"kk.dev/kk/internal/blob"
)

const dockerHub = "docker.io"

// imageName is a name in full. As in containerd, a digest takes the place of a tag.
type imageName struct {
	registry, repository, tag string
	digest                    blob.Digest
}

func parseImageName(text string) (imageName, error) {
	ref, err := name.ParseReference(text)
	if err != nil || strings.Contains(text, "//") {
		return imageName{}, errors.New("this is not the name of an image, such as registry.example/team/app:1.2")
	}
	n := imageName{registry: registryName(ref.Context().RegistryStr()), repository: ref.Context().RepositoryStr()}
	if _, pinned := ref.(name.Digest); pinned {
		n.digest = blob.Digest(ref.Identifier())
		return n, n.digest.Check()
	}
	n.tag = ref.Identifier()
	return n, nil
}

func registryName(host string) string {
	if host == name.DefaultRegistry {
		return dockerHub
	}
	return host
}

func (n imageName) String() string {
	if n.digest != "" {
		return n.registry + "/" + n.repository + "@" + string(n.digest)
	}
	return n.registry + "/" + n.repository + ":" + n.tag
}

// id is what to ask a registry for.
func (n imageName) id() string { return cmp.Or(string(n.digest), n.tag) }

func (n imageName) base() string { return path.Base(n.repository) }
