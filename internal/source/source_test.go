package source

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// project is a folder of sources, and the times at which a run of it was executing.
type project struct {
	*testing.T
	dir     string
	windows [][2]time.Time
}

// newProject makes files from names and contents. "->x" is a link to x.
func newProject(t *testing.T, files ...string) *project {
	p := &project{T: t, dir: filepath.Join(t.TempDir(), "project")}
	p.write(files...)
	return p
}

func (p *project) path(name string) string { return p.dir + "/" + name }

func (p *project) write(files ...string) {
	for i := 0; i < len(files); i += 2 {
		require.NoError(p, os.MkdirAll(filepath.Dir(p.path(files[i])), 0o755))
		if target, ok := strings.CutPrefix(files[i+1], "->"); ok {
			require.NoError(p, os.Symlink(target, p.path(files[i])))
		} else {
			require.NoError(p, os.WriteFile(p.path(files[i]), []byte(files[i+1]), 0o644))
		}
	}
}

func (p *project) remove(names ...string) {
	for _, name := range names {
		require.NoError(p, os.RemoveAll(filepath.Clean(p.path(name))))
	}
}

func (p *project) pack(r *Recorder) *Snapshot {
	data, err := r.Pack()
	require.NoError(p, err)
	s, err := Unpack(data)
	require.NoError(p, err)
	return s
}

func (p *project) snapshot() *Snapshot {
	r := NewRecorder()
	require.NoError(p, r.Add(p.dir))
	return p.pack(r)
}

// letClockTick waits until a file written now would be dated after now.
func (p *project) letClockTick() {
	probe, now := p.TempDir()+"/probe", time.Now()
	for {
		require.NoError(p, os.WriteFile(probe, []byte("x"), 0o600))
		info, err := os.Stat(probe)
		require.NoError(p, err)
		if changeTime(info).After(now) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// execute is one stretch of a run.
func (p *project) execute(s *Snapshot, run func(FS)) {
	time.Sleep(2 * clockTick)
	p.windows = append(p.windows, [2]time.Time{time.Now(), time.Now().Add(time.Hour)})
	run(s.View(func(at time.Time) bool {
		for _, w := range p.windows {
			if !at.Before(w[0]) && !at.After(w[1]) {
				return true
			}
		}
		return false
	}))
	p.windows[len(p.windows)-1][1] = time.Now()
	p.letClockTick()
}

// tree lists every file below a folder with its content, as newProject takes them.
func (p *project) tree(files FS, folder string) (found []string) {
	entries, err := files.ReadDir(p.path(folder))
	require.NoError(p, err)
	for _, e := range entries {
		name := filepath.Join(folder, e.Name())
		if e.IsDir() {
			found = append(found, p.tree(files, name)...)
		} else if target, err := files.Readlink(p.path(name)); err == nil {
			found = append(found, name, "->"+target)
		} else {
			found = append(found, name, p.read(files, name))
		}
	}
	return found
}

func (p *project) read(files FS, name string) string {
	data, err := files.ReadFile(p.path(name))
	require.NoError(p, err)
	return string(data)
}

func (p *project) requireMissing(files FS, name string) {
	_, err := files.Stat(p.path(name))
	require.ErrorIs(p, err, fs.ErrNotExist)
}

// answers is all that an FS says about a path.
func answers(files FS, path string) string {
	var out strings.Builder
	cause := func(err error) error {
		if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // the errors are not wrapped further
			return pathErr.Err
		}
		return err
	}
	for _, stat := range []func(string) (fs.FileInfo, error){files.Stat, files.Lstat} {
		if info, err := stat(path); err != nil {
			fmt.Fprintln(&out, cause(err))
		} else if info.IsDir() {
			fmt.Fprintln(&out, info.Mode())
		} else {
			fmt.Fprintln(&out, info.Name(), info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
	}
	data, readErr := files.ReadFile(path)
	target, linkErr := files.Readlink(path)
	entries, listErr := files.ReadDir(path)
	fmt.Fprintln(&out, string(data), cause(readErr), target, cause(linkErr), cause(listErr))
	for _, e := range entries {
		fmt.Fprintln(&out, e.Name(), e.Type())
	}
	return out.String()
}

func TestAViewAnswersAsTheDiskDidAfterTheProjectIsGone(t *testing.T) {
	p := newProject(t,
		"a", "one", "d/a", "two", "d/d/a", "", "d/\xff name", "odd", "../shared/role/a", "three", "../shared/a", "four",
		"l", "->d/d", "d/l", "->../a", "out", "->../shared/role", "loop", "->loop", "d/loop", "->.", "broken", "->nowhere")
	p.write("d/out", "->"+p.path("l"))
	require.NoError(t, os.Chmod(p.path("a"), 0o751))
	r := NewRecorder()
	require.NoError(t, r.Add(p.dir))
	require.NoError(t, r.Add(p.path("../shared")))
	require.NoError(t, r.Add(p.path("missing/too")))
	s := p.pack(r)

	names := []string{"a", "d", "d", "l", "out", "loop", "broken", "none", ".", "", "\xff name", "l/..", "out/../role"}
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 1500 {
		path := p.dir
		for range 1 + random.IntN(4) {
			path += "/" + names[random.IntN(len(names))]
		}
		want[path] = answers(Disk, path)
	}
	p.remove(".", "../shared")
	view := s.View(nil)
	for path, answer := range want {
		require.Equal(t, answer, answers(view, path), path)
	}
}

func TestEditsBetweenExecutionsAreUnseenAndTheRunsOwnAreSeen(t *testing.T) {
	p := newProject(t, "edited", "old", "mine/deleted", "old", "mine/rewritten", "old", "theirs/deleted", "old", "theirs/tree/a", "old")
	s := p.snapshot()
	ours := []string{"edited", "old", "mine/fetched/new", "run", "mine/rewritten", "run", "theirs/deleted", "old", "theirs/tree/a", "old"}
	p.execute(s, func(files FS) {
		p.write("mine/rewritten", "run", "mine/fetched/new", "run")
		p.remove("mine/deleted")
		require.Equal(t, ours, p.tree(files, ""))
	})
	p.write("edited", "new", "theirs/added", "user")
	p.remove("theirs/deleted", "theirs/tree")
	p.execute(s, func(files FS) {
		require.Equal(t, ours, p.tree(files, ""))
		p.requireMissing(files, "mine/deleted")
		require.Equal(t, "user", p.read(files, "theirs/added"), "a path that is not stored is read from disk")

		p.write("theirs/output", "run")
		require.Equal(t, "run", p.read(files, "theirs/output"))
		require.Equal(t, "old", p.read(files, "theirs/deleted"), "the run's write must not be taken for the deletion")
		require.Equal(t, "old", p.read(files, "theirs/tree/a"))
	})
}

func TestAWriteInTheRunsFirstInstantIsItsOwn(t *testing.T) {
	p := newProject(t, "file", "old")
	s := p.snapshot()
	for i := range 5 {
		p.execute(s, func(files FS) {
			p.write("file", fmt.Sprint("v.", i))
			require.Equal(t, fmt.Sprint("v.", i), p.read(files, "file"))
		})
	}
}

func TestABusyParentFolderDoesNotDeleteTheProject(t *testing.T) {
	p := newProject(t, "site.yml", "play", "files/a", "a")
	s := p.snapshot()
	p.remove(".")
	require.Equal(t, []string{"files/a", "a", "site.yml", "play"}, p.tree(s.View(func(time.Time) bool { return true }), ""))
}

func TestTheRunMayChangeWhatKindAPathIs(t *testing.T) {
	p := newProject(t, "folder/a", "old", "file", "old", "link", "->file")
	p.execute(p.snapshot(), func(files FS) {
		p.remove("folder", "file", "link")
		p.write("file/b", "new", "folder", "new", "link", "->folder")
		require.Equal(t, p.tree(Disk, ""), p.tree(files, ""))
		require.Equal(t, "new", p.read(files, "link"))
	})
}

func TestWhatWasReadOrMissedStaysSo(t *testing.T) {
	p := newProject(t, "site.yml", "play", "vars/a.yml", "a", "other", "other")
	r := NewRecorder()
	require.Equal(t, "play", p.read(r, "site.yml"))
	require.Equal(t, []string{"vars/a.yml", "a"}, p.tree(r, "vars"))
	p.requireMissing(r, "group_vars/all.yml")
	p.requireMissing(r, "generated.yml")
	p.write("site.yml", "edited", "group_vars/all.yml", "late", "other", "edited")
	require.Equal(t, "play", p.read(r, "site.yml"))
	p.remove("vars")
	p.execute(p.pack(r), func(files FS) {
		p.write("generated.yml", "run")
		p.requireMissing(files, "group_vars/all.yml")
		require.Equal(t, []string{"generated.yml", "run", "other", "edited", "site.yml", "play", "vars/a.yml", "a"}, p.tree(files, ""))
	})
}

func TestALargeFileIsKeptByReference(t *testing.T) {
	p := newProject(t, "image", "start")
	require.NoError(t, os.Truncate(p.path("image"), 1<<30))
	r := NewRecorder()
	require.NoError(t, r.Add(p.dir))
	packed, err := r.Pack()
	require.NoError(t, err)
	require.Less(t, len(packed), 1000)
	s := p.pack(r)
	head := func(files FS) (string, error) {
		file, err := files.Open(p.path("image"))
		if err != nil {
			return "", err
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, 5))
		return string(data), err
	}
	requireHead := func(files FS, want string) {
		got, err := head(files)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	p.execute(s, func(files FS) { requireHead(files, "start") })
	for _, change := range []func(){func() { p.write("image", "user") }, func() { p.remove("image") }} {
		change()
		p.execute(s, func(files FS) {
			_, err := head(files)
			require.ErrorIs(t, err, ErrChanged)
			require.ErrorContains(t, err, p.path("image"))
		})
	}
	p.execute(s, func(files FS) {
		p.write("image", "run")
		requireHead(files, "run")
	})
}

func TestLimits(t *testing.T) {
	p := newProject(t, "big", "123456", "read", "123456", "read-too", "123456", "z", "1234", "a/b", "1234", "a/c", "1234")
	r := NewRecorder()
	r.left.addedFile, r.left.addedTotal, r.left.readTotal = 5, 9, 10
	require.NoError(t, r.Add(p.dir))
	require.Equal(t, "123456", p.read(r, "read"))
	require.Equal(t, "123456", p.read(r, "read-too"))
	s := p.pack(r)

	few := NewRecorder()
	few.left.entries = 5
	require.NoError(t, few.Add(p.dir))
	shallow := p.pack(few).View(nil)
	require.Equal(t, "1234", p.read(shallow, "a/b"))

	p.remove(".")
	for name, want := range map[string]error{"z": nil, "a/b": nil, "read": nil, "a/c": ErrChanged, "big": ErrChanged, "read-too": ErrChanged} {
		_, err := s.View(nil).ReadFile(p.path(name))
		require.ErrorIs(t, err, want, name)
	}
	_, err := shallow.ReadDir(p.path("a"))
	require.ErrorIs(t, err, fs.ErrNotExist, "a folder that was left on disk must not pass for an empty one")
}

func TestVCSFoldersAndPipesAreNotCopied(t *testing.T) {
	p := newProject(t, ".git/HEAD", "ref", "a", "a", "../zero", "->/dev/zero", "device", "->../zero")
	require.NoError(t, syscall.Mkfifo(p.path("fifo"), 0o600))
	s := p.snapshot()
	p.remove("fifo", "device")
	require.Equal(t, []string{".git/HEAD", "ref", "a", "a", "device", "->../zero"}, p.tree(s.View(nil), ""))
	p.remove(".")
	require.Equal(t, []string{"a", "a", "device", "->../zero"}, p.tree(s.View(nil), ""))
}

func TestAPipeThatWasReadIsKept(t *testing.T) {
	p := newProject(t)
	out, in, err := os.Pipe()
	require.NoError(t, err)
	fmt.Fprint(in, "a: 1")
	in.Close()
	r, path := NewRecorder(), fmt.Sprint("/dev/fd/", out.Fd())
	_, err = r.ReadFile(path)
	require.NoError(t, err)
	out.Close()
	data, err := p.pack(r).View(nil).ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "a: 1", string(data))

	r.left.readTotal = 100
	_, err = r.ReadFile("/dev/zero")
	require.ErrorContains(t, err, "at most 64 MiB")
}

func TestArchives(t *testing.T) {
	p := newProject(t, "a", strings.Repeat("text ", 10_000))
	pack := func() []byte {
		r := NewRecorder()
		require.NoError(t, r.Add(p.dir))
		data, err := r.Pack()
		require.NoError(t, err)
		return data
	}
	good := pack()
	p.write("../neighbour", "")
	require.Equal(t, good, pack())
	require.Less(t, len(good), 2000)

	for size := range len(good) {
		_, err := Unpack(good[:size])
		require.ErrorContains(t, err, "the stored copy of the sources is")
	}
	newer := bytes.Clone(good)
	newer[len(archiveMagic)]++
	_, err := Unpack(newer)
	require.ErrorContains(t, err, "has format 2")
}

func FuzzArchiveEntry(f *testing.F) {
	var seed bytes.Buffer
	require.NoError(f, writeEntry(&seed, "/a", &entry{data: []byte("x")}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, body []byte) {
		s := &Snapshot{entries: map[string]*entry{}, streams: map[string]*entry{}, children: map[string][]string{}}
		if rest, err := s.readEntry(body); err == nil {
			require.Less(t, len(rest), len(body))
			require.Equal(t, 1, len(s.entries)+len(s.streams))
		}
	})
}

func TestFetchGitWithoutGit(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, _, err := FetchGit(t.Context(), t.TempDir(), "", t.TempDir())
	require.ErrorContains(t, err, "needs the git program")
}
