package host

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
)

// shell implements Shell.
type shell struct {
	*account
	// dir is where scripts run, if not where the login starts.
	dir string
}

func (sh shell) Boot(ctx context.Context) (boot string, err error) {
	err = sh.use(ctx, func(s *session) error {
		boot = s.boot
		_, err := s.ask(ctx, "_kk_say ok") // a shell that answers is of the current boot
		return err
	})
	return boot, err
}

func (sh shell) Reconnect(ctx context.Context) (string, error) {
	sh.machine.settle()
	sh.machine.reset()
	if err := sh.add(ctx); err != nil {
		return "", err
	}
	s, err := sh.acquire(ctx)
	if err != nil {
		return "", err
	}
	defer sh.release(s)
	return s.boot, sh.machine.announce(ctx, s.boot)
}

func (sh shell) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	conn, err = sh.link.dial(ctx, address)
	if isOutage(err) {
		if _, err = sh.Boot(ctx); err == nil {
			conn, err = sh.link.dial(ctx, address)
		}
	}
	return conn, err
}

func (sh shell) Download(ctx context.Context, path string, w io.Writer) error {
	if strings.ContainsRune(path, 0) {
		return fmt.Errorf("the path %q holds a NUL byte", path)
	}
	received := countingWriter{w: w}
	var identity string
	return sh.work(ctx, func(s *session) error {
		a, err := s.ask(ctx, fmt.Sprintf("_kk_download %s %d", absolute(path, sh.dir), received.n))
		switch {
		case err != nil:
			return err
		case a.word == "missing":
			return &fs.PathError{Op: "download", Path: path, Err: fs.ErrNotExist}
		case received.n > 0 && string(a.text) != identity:
			s.close()
			return fmt.Errorf("%s changed while the link was down, part-way through its download", path)
		}
		identity = string(a.text)
		if _, err := s.readPart(ctx, &received); err != nil {
			return err
		}
		_, err = s.read(ctx)
		return err
	})
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(data []byte) (int, error) {
	n, err := c.w.Write(data)
	c.n += int64(n)
	return n, err
}
