package files

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type rig = moduletest.Rig

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

func eachToolset(t *testing.T, test func(*testing.T, *rig)) {
	moduletest.EachToolset(t, Modules(), test)
}

func expect(t *testing.T, data *value.Map, pairs ...value.Value) {
	t.Helper()
	for key, want := range value.NewMap(pairs...).All() {
		if got := data.At(key); !value.Equal(got, want) {
			t.Errorf("%s = %s, want %s", key, value.Repr(got), value.Repr(want))
		}
	}
}

// awkwardNames are names that a careless script would split, expand, or take for an option. APFS refuses bytes that are not UTF-8.
func awkwardNames(r *rig) []string {
	names := []string{"-rf", " a  b ", "new\nline\n", "*", "[a]", "it's \"q\"", "`touch no`;$(touch no)", `back\slash`, "a|b%s=\x1f:", "é"}
	if probe := r.Path("\xff"); os.WriteFile(probe, nil, 0o600) == nil && os.Remove(probe) == nil {
		names = append(names, "\xff\xfe")
	}
	return names
}

func TestAwkwardNamesStayData(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		for _, name := range awkwardNames(r) {
			expect(t, r.Converge("copy", "content", "a\x00\xff\n", "dest", name, "mode", "0640", "validate", "test -s %s").Data, "dest", name, "mode", "0640")
			r.Converge("lineinfile", "path", name, "line", "b")
			r.Converge("file", "path", name+"l", "src", name, "state", "link")
			stat, _ := r.Run("stat", "path", name+"l").Data.At("stat").(*value.Map)
			expect(t, stat, "lnk_target", name, "lnk_source", r.Path(name))
			expect(t, r.Run("slurp", "src", name+"l").Data, "content", "YQD/CmIK")
			r.Converge("file", "path", name+"l", "state", "absent")
			r.Expect(".", fmt.Sprintf(`%s 640 "a\x00\xff\nb\n"`, name))
			r.Run("file", "path", name, "state", "absent")
		}
	})
}

func TestSmallCopyIsOneCall(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		for i, step := range []struct {
			content, mode string
			changed       bool
		}{{"a", "0600", true}, {"a", "0600", false}, {"b", "", true}, {"b", "g+r", true}, {"b", "g+r", false}} {
			if result := r.Run("copy", "content", step.content, "dest", "f", "mode", step.mode); result.Changed != step.changed || r.Calls != 1 {
				t.Errorf("step %d: changed = %t in %d calls", i, result.Changed, r.Calls)
			}
		}
		r.Expect(".", `f 640 "b"`)
	})
}

func TestReplacementIsAtomicAndPrivate(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Sh("echo old >f; chmod 600 f; ln f held")
		r.Run("copy", "content", "new", "dest", "f", "validate", `sh -c 'stat -c %%a "$0" >seen 2>/dev/null || stat -f %%Lp "$0" >seen' %s`)
		r.Expect(".", `f 600 "new"`, `held 600 "old\n"`, `seen 644 "600\n"`)
		r.Sh("rm held seen; mkfifo pipe")
		r.Refuse("failed to validate", "copy", "content", "bad", "dest", "f", "validate", "false %s", "backup", true)
		r.Refuse("must contain %s", "copy", "content", "bad", "dest", "f", "validate", "true")
		r.Refuse("failed to look up user", "copy", "content", "bad", "dest", "f", "owner", "no-such-user")
		r.Refuse("octal or symbolic", "copy", "content", "bad", "dest", "f", "mode", "rw")
		r.Refuse("not a regular file", "copy", "content", "bad", "dest", "pipe")
		r.Refuse("does not exist", "copy", "content", "bad", "dest", "absent/f")
		r.Expect(".", `f 600 "new"`, "pipe special")
		backup, _ := r.Run("copy", "content", "newer", "dest", "f", "backup", true).Data.At("backup_file").(string)
		if r.Read(backup) != "new" {
			t.Errorf("the backup %s holds %q", backup, r.Read(backup))
		}
	})
}

func TestUmaskShapesOnlyNewFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Write("src/sub/a", "a")
		r.Run("copy", "content", "x", "dest", "plain")
		r.Run("copy", "content", "x", "dest", "exact", "mode", "0666")
		r.Run("copy", "src", "src/", "dest", "tree")
		r.Sh("rm -r src")
		r.Expect(".", `exact 666 "x"`, `plain 640 "x"`, "tree/ 750", "tree/sub/ 750", `tree/sub/a 640 "a"`)
	})
}

func TestLargeFileIsSentOnlyIfItDiffers(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		text := strings.Repeat("x", remote.SmallFile)
		r.Write("big", text+"a")
		first := r.Converge("copy", "src", "big", "dest", "copied")
		expect(t, first.Data, "checksum", strings.Fields(r.Sh("sha1sum big || shasum big"))[0], "size", len(text)+1)
		r.Converge("copy", "src", "big", "dest", "copied", "mode", "0600")
		r.Write("big", text+"b")
		r.Converge("copy", "src", "big", "dest", "copied")
		if r.Read("copied") != text+"b" || strings.Count(r.Snapshot("."), "\n") != 2 {
			t.Errorf("after a change of the same size:\n%s", r.Snapshot("."))
		}
	})
}

func TestDiffs(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Write("f", "old é\n\n")
		r.Write("binary", "\x00")
		r.Diff, r.Check = true, true
		for _, c := range []struct {
			result module.Result
			want   module.Diff
		}{
			{r.Run("copy", "content", "new\n", "dest", "f"), module.Diff{Path: "f", Before: "old é\n\n", After: "new\n"}},
			{r.Run("lineinfile", "line", "x", "path", "f"), module.Diff{Path: "f", Before: "old é\n\n", After: "old é\n\nx\n"}},
			{r.Run("copy", "content", "new\n", "dest", "binary"), module.Diff{Path: "binary", Note: "the file is binary"}},
			{r.Run("file", "path", "f", "state", "absent"), module.Diff{Path: "f", Before: "state: file\n", After: "state: absent\n"}},
		} {
			if len(c.result.Diffs) != 1 || c.result.Diffs[0] != c.want {
				t.Errorf("diffs = %q, want %q", c.result.Diffs, c.want)
			}
		}
		if diffs := r.Run("file", "path", "f", "mode", "0600").Diffs; len(diffs) != 1 || !strings.HasSuffix(diffs[0].After, "mode: 0600\n") {
			t.Errorf("diffs = %q", diffs)
		}
	})
}

func TestFolderCopy(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		for _, name := range awkwardNames(r) {
			r.Write("src/"+name+"/"+name, name)
		}
		for i := range 40 {
			r.Write(fmt.Sprint("src/many/", i), strings.Repeat("x", i))
		}
		r.Write("src/big", strings.Repeat("x", ownCallBytes))
		r.Sh("mkdir src/empty; ln -s many src/link; ln -s -- -nowhere src/dangling; chmod 700 src/many/1")
		for dest, args := range map[string][]value.Value{
			"sent": {"mode", "preserve", "local_follow", false}, "on-host": {"remote_src", true},
		} {
			args = append(args, "src", "src/", "dest", dest)
			r.Converge("copy", args...)
			r.Write(dest+"/many/3", "yyy")
			r.Write(dest+"/new\nline\n/new\nline\n", "same size")
			if !r.Run("copy", args...).Changed || r.Calls > 16 || r.Snapshot(dest) != r.Snapshot("src") {
				t.Errorf("%d calls made %s:\n%s\nwant:\n%s", r.Calls, dest, r.Snapshot(dest), r.Snapshot("src"))
			}
		}
	})
}

func TestFolderCopyOptions(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Sh("mkdir -p src/sub dest/src; echo a >src/a; echo b >src/sub/b; ln -s .. src/sub/up; echo mine >dest/src/a")
		r.Converge("copy", "src", "src", "dest", "dest", "force", false)
		r.Expect("dest/src", `a 644 "mine\n"`, "sub/ 755", `sub/b 644 "b\n"`, "sub/up -> ..")
		r.Refuse("failed to validate", "copy", "src", "src", "dest", "dest", "validate", "false %s")
		r.Converge("copy", "src", "src", "dest", "dest", "backup", true)
		if got := r.Sh("cat dest/src/a dest/src/a.*~"); got != "a\nmine\n" {
			t.Errorf("the file and its backup hold %q", got)
		}
		r.Sh("rm dest/src/a; mkdir dest/src/a")
		r.Refuse("already exists as a directory", "copy", "src", "src", "dest", "dest")
	})
}

func TestCopyNeedsOnlyCoreutils(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	r.Sh(`mkdir bin; for p in stat cp mv chmod rm mktemp test sha1sum shasum; do for d in /usr/bin /bin; do [ ! -x $d/$p ] || ln -sf $d/$p bin; done; done`)
	r.Env["PATH"] = r.Path("bin")
	r.Converge("copy", "content", "a", "dest", "f.conf")
	r.Converge("copy", "content", "b", "dest", "f.conf", "validate", `/bin/sh -c '[ "${0##*.}" = conf ]' %s`)
}

func TestShortTextIsWrittenAndComparedExactly(t *testing.T) {
	texts := []string{"a\\n'$x ", "a\\n'$x\n", "\n\n\n\n\n\n\n", " \t-n %s", "a\x00n'$x ", "a\\n'$x\x00", "\x81\x88\xff\xc3\r\\\n", "\x01\x7f*?[]!", ""}
	moduletest.EachToolset(t, Modules(), func(t *testing.T, r *moduletest.Rig) {
		for i, text := range texts {
			// Each goes into a new file, and then over a different text of the same length.
			for _, dest := range []string{fmt.Sprint("./new-", i), "./reused"} {
				if r.Converge("copy", "content", text, "dest", dest, "mode", "0644"); r.Read(dest) != text {
					t.Errorf("%s holds %q, want %q", dest, r.Read(dest), text)
				}
			}
		}
	})
}
