package engine

import (
	"bytes"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"kk.dev/kk/internal/journal"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/textfile"
)

// pinnedFiles gives every executor the playbooks and task files that the first one to read them saw,
// even those that the run itself writes. Outcomes are filed by a task's place, so a file that
// differed on a resume would have its tasks run again.
type pinnedFiles struct {
	source.FS
	journal *journal.Journal
}

func (p pinnedFiles) ReadFile(path string) ([]byte, error) {
	if content, ok := p.journal.Get(recordFile + path); ok {
		return content, nil
	}
	file, err := p.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := textfile.ReadAll(file)
	if err == nil {
		p.journal.PutGuarded(recordFile+path, content)
	}
	return content, err
}

func (p pinnedFiles) Open(path string) (io.ReadSeekCloser, error) {
	content, err := p.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return pinnedFile{bytes.NewReader(content), path}, nil
}

func (p pinnedFiles) Stat(path string) (fs.FileInfo, error) {
	if content, ok := p.journal.Get(recordFile + path); ok {
		return pinnedFile{bytes.NewReader(content), path}, nil
	}
	return p.FS.Stat(path)
}

// pinnedFile is both an open file and its description.
type pinnedFile struct {
	*bytes.Reader
	path string
}

func (pinnedFile) Close() error       { return nil }
func (f pinnedFile) Name() string     { return filepath.Base(f.path) }
func (pinnedFile) Mode() fs.FileMode  { return 0o600 }
func (pinnedFile) ModTime() time.Time { return time.Time{} }
func (pinnedFile) IsDir() bool        { return false }
func (pinnedFile) Sys() any           { return nil }
