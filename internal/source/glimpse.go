package source

import "io"

// headSize is how much of a file may be read without its being copied.
const headSize = 4096

// glimpse reads the head of a file from disk, and turns to the Recorder's copy for anything beyond.
type glimpse struct {
	io.ReadSeekCloser
	whole func() (io.ReadSeekCloser, error)
}

func (g *glimpse) Read(p []byte) (int, error) {
	if g.whole == nil {
		return g.ReadSeekCloser.Read(p)
	}
	at, err := g.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	if at+int64(len(p)) > headSize {
		whole, err := g.whole()
		if err != nil {
			return 0, err
		}
		g.Close()
		g.ReadSeekCloser, g.whole = whole, nil
		if _, err := g.Seek(at, io.SeekStart); err != nil {
			return 0, err
		}
	}
	return g.ReadSeekCloser.Read(p)
}
