package store

const (
	maxChunkCount = 512
	maxChunkBytes = 4 << 20
)

// scan reads a span at one revision. It copies a chunk at a time out of the file, so
// that memory stays flat and no writer waits on a reader that is decoding.
type scan struct {
	within span
	// from is the first path to read, or "".
	from string
	// revision is the one to read. If it is 0, run sets it to the latest.
	revision uint64
	// needsData says whether a large record is worth reading whole.
	needsData func(*record) bool
}

type storedAt struct {
	path   string
	record *record
}

// run visits the records in order, until visit returns false or an error.
func (s *scan) run(store *Store, visit func(path string, r *record) (bool, error)) error {
	for {
		chunk, more, err := s.readChunk(store)
		if err != nil {
			return err
		}
		for _, found := range chunk {
			if more, err := visit(found.path, found.record); !more || err != nil {
				return err
			}
		}
		if !more {
			return nil
		}
	}
}

func (s *scan) readChunk(store *Store) (chunk []storedAt, more bool, err error) {
	err = store.view(s.revision, func(v *snapshot) error {
		s.revision = v.revision
		size := 0
		return v.walk(s.within, s.from, func(path string, r *record) (_ bool, err error) {
			if more = len(chunk) == maxChunkCount || size >= maxChunkBytes; more {
				s.from = path
				return false, nil
			}
			if r.isLarge() && s.needsData(r) {
				err = store.guard(func() error { return store.fill(v.tx, []byte(path), r) })
			}
			chunk, size = append(chunk, storedAt{path, r}), size+len(r.data)
			return true, err
		})
	})
	return chunk, more, err
}
