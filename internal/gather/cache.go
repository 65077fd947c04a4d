package gather

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
)

// A bundle teaches the cache before its blobs are imported, and they may never be. So earlier answers are kept too,
// but only until a later one is whole: if that one were then damaged, hosts would be taken back to old content.
const answersKept = 3

// cache remembers which blobs a URL or an image's name stood for. It lives beside them, in a file for each key.
type cache struct{ blobs blob.Store }

type answer struct {
	Files []bundle.File `json:"files,omitempty"`
	Image bundle.Image  `json:"image,omitzero"`
}

func (a answer) equal(b answer) bool { return a.Image == b.Image && slices.Equal(a.Files, b.Files) }

func (c cache) path(key string) string {
	return filepath.Join(c.blobs.Dir, "known", blob.Of([]byte(key)).Hex())
}

// answers takes a damaged record for none.
func (c cache) answers(key string) []answer {
	var answers []answer
	if data, err := os.ReadFile(c.path(key)); err != nil || json.Unmarshal(data, &answers) != nil {
		return nil
	}
	return answers
}

// lookUp returns the newest answer whose blobs are all there, and forgets those before it.
func (c cache) lookUp(key string) (answer, bool) {
	answers := c.answers(key)
	for i, a := range answers {
		if c.complete(a) {
			if i+1 < len(answers) {
				_ = c.record(key, answers[:i+1]) // the answer is good even in a cache that cannot be written
			}
			return a, true
		}
	}
	return answer{}, false
}

func (c cache) complete(a answer) bool {
	if len(a.Files) > 0 {
		return !slices.ContainsFunc(a.Files, func(f bundle.File) bool { return !download.Stored(c.blobs, f.Digest, f.Size) })
	}
	data, err := c.blobs.Read(a.Image.Digest)
	if err != nil || a.Image.Index != "" && !c.blobs.Has(a.Image.Index) {
		return false
	}
	m, err := parseManifest(data, a.Image.MediaType)
	return err == nil && !slices.ContainsFunc(append(m.Layers, m.Config), func(d descriptor) bool { return !download.Stored(c.blobs, d.Digest, d.Size) })
}

func (c cache) teach(key string, a answer) error {
	answers := c.answers(key)
	if len(answers) == 1 && answers[0].equal(a) {
		return nil
	}
	if c.complete(a) {
		answers = nil
	}
	answers = append([]answer{a}, slices.DeleteFunc(answers, a.equal)...)
	return c.record(key, answers[:min(len(answers), answersKept)])
}

func (c cache) record(key string, answers []answer) error {
	data, err := json.Marshal(answers)
	if err != nil {
		return err
	}
	path := c.path(key)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
