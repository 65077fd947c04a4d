// Package source gives a run the files that its author wrote, from disk or from a stored copy.
package source

import (
	"io"
	"io/fs"
	"os"
)

// FS reads files on the operator's machine by absolute path. It is safe for concurrent use.
type FS interface {
	Open(path string) (io.ReadSeekCloser, error)
	ReadFile(path string) ([]byte, error)
	Stat(path string) (fs.FileInfo, error)
	Lstat(path string) (fs.FileInfo, error)
	Readlink(path string) (string, error)
	// ReadDir returns the entries sorted by name.
	ReadDir(path string) ([]fs.DirEntry, error)
}

// Disk is the FS of this machine as it is now.
var Disk FS = disk{}

type disk struct{}

func (disk) Open(path string) (io.ReadSeekCloser, error) { return os.Open(path) }
func (disk) ReadFile(path string) ([]byte, error)        { return os.ReadFile(path) }
func (disk) Stat(path string) (fs.FileInfo, error)       { return os.Stat(path) }
func (disk) Lstat(path string) (fs.FileInfo, error)      { return os.Lstat(path) }
func (disk) Readlink(path string) (string, error)        { return os.Readlink(path) }
func (disk) ReadDir(path string) ([]fs.DirEntry, error)  { return os.ReadDir(path) }
