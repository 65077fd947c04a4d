package files

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

func TestFileStates(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		r.Converge("file", "path", "a/b/", "state", "directory", "mode", "0750", "owner", strconv.Itoa(os.Getuid()))
		r.Converge("file", "path", "a/f", "state", "touch", "modification_time", "202001021530.45", "access_time", "preserve")
		r.Converge("file", "path", "a/f", "modification_time", "2 Mar 21", "modification_time_format", "%d %b %y")
		r.Converge("file", "path", "l", "src", "a", "state", "link")
		r.Converge("file", "path", "l", "src", "a/b", "state", "link")
		r.Converge("file", "path", "h", "src", "a/f", "state", "hard")
		r.Sh("ln -s .. a/b/up")
		r.Converge("file", "path", "a", "recurse", true, "mode", "u=rwX,go=")
		r.Expect(".", "a/ 700", "a/b/ 700", "a/b/up -> ..", `a/f 600 ""`, `h 600 ""`, "l -> a/b")
		r.Converge("file", "path", "l/", "state", "absent")
		r.Refuse("failed to look up user", "file", "path", "new", "state", "touch", "owner", "no-such-user")
		r.Expect(".", "a/ 700", "a/b/ 700", "a/b/up -> ..", `a/f 600 ""`, `h 600 ""`)
		if at := must(os.Stat(r.Path("h"))).ModTime().Format("2006-01-02"); at != "2021-03-02" {
			t.Errorf("the file's time is %s", at)
		}
		r.Check = true
		r.Refuse("refusing to remove /", "file", "path", "//", "state", "absent")
	})
}

func foundPaths(result module.Result) (paths []string) {
	files, _ := result.Data.At("files").(value.List)
	for _, file := range files {
		paths = append(paths, value.String(file.(*value.Map).At("path")))
	}
	return paths
}

func TestFind(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		var want []string
		for _, name := range awkwardNames(r) {
			r.Write("-d/"+name, "first\nkey+")
			want = append(want, "-d/"+name)
		}
		slices.Sort(want)
		r.Write("-d/a/other", "no key")
		result := r.Run("find", "paths", "-d", "recurse", true, "contains", `key\+$`, "get_checksum", true, "checksum_algorithm", "md5")
		if got := foundPaths(result); !slices.Equal(got, want) {
			t.Errorf("found %q, want %q", got, want)
		}
		expect(t, result.Data, "examined", len(want)+2)
		for _, file := range result.Data.At("files").(value.List) {
			expect(t, file.(*value.Map), "checksum", "bf60c77aafe79b3155b6102ffb80d6a0")
		}
		if got := foundPaths(r.Run("find", "paths", "-d", "recurse", true, "patterns", "o*,[*],-*")); !slices.Equal(got, []string{"-d/*", "-d/-rf", "-d/a/other"}) {
			t.Errorf("found %q", got)
		}
	})
}

func TestGlobMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"*", "", true}, {"a*c", "a/b/c", true}, {"a*c", "acb", false}, {"?", "é", true}, {"[a-c]x", "bx", true}, {"[!a-c]", "b", false},
		{"[]]", "]", true}, {"[a", "[a", true}, {"[a-]", "-", true}, {`\*`, `\x`, true}, {"[!]", "[!]", true}, {"*a*a*b", "aaaaaaaa", false},
	} {
		if got := globMatch(c.pattern, c.name); got != c.want {
			t.Errorf("globMatch(%q, %q) = %t", c.pattern, c.name, got)
		}
	}
}

func TestFetchStaysInsideDest(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	r.Sh("mkdir -p a/b got/localhost elsewhere; echo x >f; echo x >a/f; ln -s ../../elsewhere got/localhost/a")
	before := r.Snapshot(".")
	r.Env["UP"] = "a/b/../../.."
	r.Refuse("outside dest", "fetch", "src", "$UP/"+must(os.Stat(r.Dir)).Name()+"/f", "dest", "got")
	r.Refuse("", "fetch", "src", "a/f", "dest", "got")
	if r.Snapshot(".") != before {
		t.Errorf("refusals left:\n%s", r.Snapshot("."))
	}
	r.Converge("fetch", "src", "f", "dest", "got")
	r.Expect("got/localhost", "a -> ../../elsewhere", `f 644 "x\n"`)
}

func TestLargeFilesAreNotReadIntoMemory(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	r.Write("d/huge", "")
	check(os.Truncate(r.Path("d/huge"), remote.ReadLimit+1))
	r.Refuse("16 MiB", "slurp", "src", "d/huge")
	r.Refuse("16 MiB", "lineinfile", "path", "d/huge", "line", "x")
	r.Refuse("16 MiB", "assemble", "src", "d", "dest", "joined")
	if warnings := r.Run("find", "paths", "d", "contains", "x").Warnings; len(warnings) != 1 {
		t.Errorf("warnings = %q", warnings)
	}
}

func TestTempfileAndAssemble(t *testing.T) {
	eachToolset(t, func(t *testing.T, r *rig) {
		made := r.Run("tempfile", "path", r.Dir, "state", "directory", "prefix", "-a ", "suffix", ".d").Data
		expect(t, made, "mode", "0700", "state", "directory")
		folder := value.String(made.At("path"))[len(r.Dir)+1:]
		for name, text := range map[string]string{"2": "b\n", "1": "a", ".0": "hidden", "sub/3": "deep"} {
			r.Write(folder+"/"+name, text)
		}
		r.Converge("assemble", "src", folder, "dest", "joined", "ignore_hidden", true, "delimiter", `#\n`)
		if got := r.Read("joined"); got != "a\n#\nb\n" {
			t.Errorf("joined = %q", got)
		}
	})
}
