package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/compression"
)

// WriteRootFS writes an image's flattened files as a tar that root can unpack safely into an empty folder.
// No name or link leads out of that folder, root owns all, and there are no devices or set-ID bits.
func WriteRootFS(w io.Writer, from blob.Store, image Image) error {
	if err := writeRootFS(w, from, image); err != nil {
		return fmt.Errorf("image %s: %w", image.Name, err)
	}
	return nil
}

func writeRootFS(w io.Writer, from blob.Store, image Image) error {
	text, err := from.Read(image.Digest)
	if err != nil {
		return err
	}
	manifest, err := decodeImage(text)
	if err != nil {
		return err
	}
	// The first pass learns which entries survive, and the second copies those.
	root := newFolder(0)
	for i, layer := range manifest.Layers {
		if err := from.Verify(layer.Digest); err != nil {
			return err
		}
		err := readLayer(from, layer.Digest, func(n int, header *tar.Header, _ io.Reader) error { return root.apply(header, origin{i, n}) })
		if err != nil {
			return err
		}
	}
	var folders, links []*tar.Header
	files := map[origin][]*tar.Header{}
	root.walk("", func(name string, n *node) {
		header := &tar.Header{Typeflag: n.kind, Name: name, Mode: n.mode, ModTime: time.Unix(0, 0), Format: tar.FormatGNU}
		switch n.kind {
		case tar.TypeDir:
			header.Name += "/"
			folders = append(folders, header)
		case tar.TypeReg:
			files[n.content] = append(files[n.content], header)
		case tar.TypeSymlink:
			if target, err := root.resolve(name); err == nil { // a loop leads nowhere
				header.Linkname = relative(path.Dir(name), target)
				links = append(links, header)
			}
		}
	})
	archive := tar.NewWriter(w)
	if err := writeHeaders(archive, folders); err != nil {
		return err
	}
	for i, layer := range manifest.Layers {
		err := readLayer(from, layer.Digest, func(n int, header *tar.Header, content io.Reader) error {
			return writeFile(archive, files[origin{i, n}], header.Size, content)
		})
		if err != nil {
			return err
		}
	}
	if err := writeHeaders(archive, links); err != nil {
		return err
	}
	return archive.Close()
}

// writeFile writes content under the first of its names, and the rest as hard links.
func writeFile(archive *tar.Writer, names []*tar.Header, size int64, content io.Reader) error {
	if len(names) == 0 {
		return nil
	}
	names[0].Size = size
	if err := archive.WriteHeader(names[0]); err != nil {
		return err
	}
	if _, err := io.Copy(archive, content); err != nil {
		return err
	}
	for _, link := range names[1:] {
		link.Typeflag, link.Linkname = tar.TypeLink, names[0].Name
	}
	return writeHeaders(archive, names[1:])
}

func writeHeaders(archive *tar.Writer, headers []*tar.Header) error {
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
	}
	return nil
}

// readLayer visits a layer's entries. It tells the compression from the content, as containerd does.
func readLayer(from blob.Store, digest blob.Digest, visit func(n int, header *tar.Header, content io.Reader) error) error {
	file, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := compression.NewReader(file)
	if err != nil {
		return fmt.Errorf("layer %s: %w", digest, err)
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for n := 0; ; n++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(n, header, archive)
		}
		if err != nil {
			return fmt.Errorf("layer %s: %w", digest, err)
		}
	}
}

// safeMode keeps the permissions and the sticky bit.
func safeMode(mode int64) int64 { return mode & (int64(fs.ModePerm) | 0o1000) }
