package gather

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"kk.dev/kk/internal/compression"
)

const maxControlFile = 1 << 20

// readDeb finds the control file: a .deb is an ar archive, whose member control.tar holds it.
func readDeb(r *bufio.Reader) (version, arch string, err error) {
	const magic = "!<arch>\n"
	if start, _ := r.Peek(len(magic)); string(start) != magic {
		return "", "", errors.New("it is not a Debian package")
	}
	_, err = r.Discard(len(magic))
	var control string
	for err == nil {
		var header [60]byte
		if _, err = io.ReadFull(r, header[:]); errors.Is(err, io.EOF) && control != "" {
			return controlField(control, "Version"), controlField(control, "Architecture"), nil
		}
		size, sizeErr := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 63)
		if err != nil || sizeErr != nil {
			break
		}
		member := &io.LimitedReader{R: r, N: int64(size)}
		if strings.HasPrefix(string(header[:16]), "control.tar") {
			if control, err = readFromTar(member, func(name string) bool { return path.Clean(name) == "control" }); err != nil {
				return "", "", fmt.Errorf("its control file cannot be read: %w", err)
			}
		}
		// Reading on to the end shows a download that was cut short.
		_, err = io.CopyN(io.Discard, r, member.N+int64(size%2))
	}
	return "", "", errors.New("it is cut short or damaged")
}

func controlField(control, name string) string {
	for line := range strings.Lines(control) {
		if key, value, _ := strings.Cut(line, ":"); strings.EqualFold(key, name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// readFromTar returns the first small file with a wanted name from a tar, which may be compressed.
func readFromTar(r io.Reader, wanted func(name string) bool) (string, error) {
	plain, err := compression.NewReader(r)
	if err != nil {
		return "", err
	}
	defer plain.Close()
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return "", errors.New("there is none")
		} else if err != nil {
			return "", err
		}
		if wanted(header.Name) {
			text, err := io.ReadAll(io.LimitReader(entries, maxControlFile))
			return string(text), err
		}
	}
}
