package files

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/value"
)

type entry struct {
	tar.Header
	content string
}

var archiveTime = time.Date(2020, 1, 2, 3, 4, 6, 0, time.UTC)

func file(name, content string) entry {
	return entry{tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func special(kind byte, name, target string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Mode: 0o755, Linkname: target}}
}

func symlink(name, target string) entry { return special(tar.TypeSymlink, name, target) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

func tarOf(entries ...entry) string {
	var data strings.Builder
	w := tar.NewWriter(&data)
	for _, e := range entries {
		e.ModTime, e.Format = archiveTime, tar.FormatGNU
		check(w.WriteHeader(&e.Header))
		must(io.WriteString(w, e.content))
	}
	check(w.Close())
	return data.String()
}

func zipOf(entries ...entry) string {
	var data strings.Builder
	w := zip.NewWriter(&data)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.Name, Method: zip.Deflate, Modified: archiveTime}
		header.SetMode(e.FileInfo().Mode())
		must(io.WriteString(must(w.CreateHeader(header)), e.content+e.Linkname))
	}
	check(w.Close())
	return data.String()
}

func compressed(text string, open func(io.Writer) io.WriteCloser) string {
	var data strings.Builder
	w := open(&data)
	must(io.WriteString(w, text))
	check(w.Close())
	return data.String()
}

func gzipped(text string) string {
	return compressed(text, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func TestArchiveFormats(t *testing.T) {
	entries := []entry{file("d/-a b\n", "a"), file("d/empty", ""), symlink("d/l", "/nowhere"), file("/top", "t")}
	plain := tarOf(entries...)
	eachToolset(t, func(t *testing.T, r *rig) {
		for name, data := range map[string]string{
			"tar": plain, "zip": zipOf(entries...), "gz": gzipped(plain),
			"xz":   compressed(plain, func(w io.Writer) io.WriteCloser { return must(xz.NewWriter(w)) }),
			"zstd": compressed(plain, func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) }),
		} {
			r.Write("archive", data)
			r.Sh("mkdir " + name)
			r.Converge("unarchive", "src", "archive", "dest", name, "remote_src", name == "zip")
			r.Expect(name, "d/ 755", "d/-a b\n 644 \"a\"", `d/empty 644 ""`, "d/l -> /nowhere", `top 644 "t"`)
			if at := must(os.Stat(r.Path(name + "/top"))).ModTime(); !at.Equal(archiveTime) {
				t.Errorf("%s: the file's time is %s", name, at)
			}
		}
		// Go has no bzip2 writer.
		r.Write("archive", string(must(base64.StdEncoding.DecodeString("QlpoOTFBWSZTWYRXewEAAC9bgMkQQABvgAABcAAeEAQIIABUUGmmg0AeoJRJsgTT1Aaeu76QYVUArepS6sIKlrdzlwwJEwpsLLMQqGsXkiRJ7OuHAPBhtb8XckU4UJCEV3sB"))))
		r.Converge("unarchive", "src", "archive", "dest", "tar")
		if r.Read("tar/bz") != "bz\n" {
			t.Error("the bzip2 archive was not unpacked")
		}
	})
}

func TestArchiveCannotLeaveDest(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Sh("mkdir -p outside dest/real; echo safe >outside/f; ln -s ../outside dest/out; ln -s real dest/in; ln -s in dest/chain")
		good := file("good", "x")
		for want, archives := range map[string][]string{
			"outside dest": {
				tarOf(good, file("../outside/f", "x")), tarOf(good, file("a/../../outside/f", "x")), zipOf(good, file("../outside/f", "x")),
				tarOf(good, file("out/f", "x")), zipOf(good, file("out/new/f", "x")), tarOf(good, special(tar.TypeDir, "out/", "")), tarOf(symlink(".", "/")),
			},
			"refusing to write": {
				tarOf(good, symlink("l", "../outside"), file("l/f", "x")), zipOf(good, symlink("l", r.Path("outside")), file("l/f", "x")),
				tarOf(good, file("l/f", "x"), symlink("l", "../outside")), tarOf(good, symlink("real/s", "../../outside"), file("in/s/f", "x")),
			},
			"hard link":      {tarOf(good, special(tar.TypeLink, "h", "../outside/f")), tarOf(good, special(tar.TypeLink, "h", r.Path("outside/f")))},
			"device":         {tarOf(good, special(tar.TypeChar, "null", ""))},
			"cannot be read": {"", "text", gzipped(tarOf(good))[:40], gzipped(tarOf(good))[:len(gzipped(tarOf(good)))-3], zipOf(good)[:60]},
		} {
			for _, archive := range archives {
				r.Write("archive", archive)
				before := r.Snapshot(".")
				if r.Refuse(want, "unarchive", "src", "archive", "dest", "dest"); r.Snapshot(".") != before {
					t.Fatalf("a refusal (%s) left:\n%s", want, r.Snapshot("."))
				}
			}
		}
		r.Write("archive", tarOf(good))
		r.Refuse("outside dest", "unarchive", "src", "archive", "dest", "dest", "extra_opts", value.List{"--transform=s,^,../,"})

		// What is in the way is replaced, not written through, and a link within dest is followed.
		r.Sh("ln -s ../outside/f dest/soft; ln outside/f dest/hard")
		r.Write("archive", tarOf(symlink("in", "../outside"), file("chain/f", "1"), file("soft", "2"), file("hard", "safe\n"), file("out", "4")))
		r.Run("unarchive", "src", "archive", "dest", "dest", "mode", "0700")
		r.Expect("dest", "chain -> in", `hard 700 "safe\n"`, "in -> ../outside", `out 700 "4"`, "real/ 700", `real/f 700 "1"`, `soft 700 "2"`)
		r.Expect("outside", `f 644 "safe\n"`)
	})
}

func TestUnarchiveOptions(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		closed := special(tar.TypeDir, "p/ro/", "")
		closed.Mode = 0o555
		defer r.Sh("chmod -R u+w .")
		r.Write("a", tarOf(special(tar.TypeDir, "p/", ""), closed, file("p/ro/f", "old"), file("p/ro/f", "new"), special(tar.TypeLink, "p/h", "p/ro/f"), file("p/x.md", "")))
		r.Sh("mkdir all some")
		stripped := r.Converge("unarchive", "src", "a", "dest", "all", "extra_opts", "--strip-components=1", "exclude", "*.md", "list_files", true)
		expect(t, stripped.Data, "files", []string{"", "ro/", "ro/f", "ro/f", "h"})
		r.Expect("all", `h 644 "new"`, "ro/ 555", `ro/f 644 "new"`)
		r.Sh("[ all/h -ef all/ro/f ]")
		r.Converge("unarchive", "src", "a", "dest", "some", "include", "p/h")
		r.Write("some/p/h", "mine")
		if r.Run("unarchive", "src", "a", "dest", "some", "include", "p/h", "keep_newer", true).Changed {
			t.Error("keep_newer replaced a newer file")
		}
		r.Refuse(`does not know "--to-command=x"`, "unarchive", "src", "a", "dest", "some", "extra_opts", "--to-command=x")
		r.Refuse("not in the archive", "unarchive", "src", "a", "dest", "some", "include", "p/absent")
	})
}

func TestUnarchiveFromURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(io.WriteString(w, zipOf(file("f", "x")))) }))
	defer server.Close()
	r := moduletest.New(t, Modules()...)
	r.Sh("mkdir dest tmp")
	r.Env["TMPDIR"] = r.Path("tmp")
	r.Converge("unarchive", "src", server.URL+"/a.zip", "dest", "dest", "remote_src", true)
	r.Expect(".", "dest/ 755", `dest/f 644 "x"`, "tmp/ 755")
}

func FuzzChosenMembersStayInside(f *testing.F) {
	f.Add("a/../b", "s,a,..,", uint8(1))
	f.Add("//a/./b/", `s/\(a\)/\1&/g`, uint8(0))
	f.Fuzz(func(t *testing.T, name, transform string, strip uint8) {
		u := &unpacking{strip: int(strip % 4)}
		_ = u.parse([]string{"--transform", transform}) // A bad expression renames nothing.
		nodes, _, _ := u.choose([]member{{node: node{name: name, kind: 0o100000}}}, 0)
		for _, n := range nodes {
			if n.name == "." || strings.HasPrefix(n.name, "/") || strings.HasPrefix(n.name+"/", "../") {
				t.Fatalf("%q became %q", name, n.name)
			}
		}
	})
}
