package inventory

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/valuecodec"
	"kk.dev/kk/internal/yamlfile"
	"kk.dev/kk/internal/yamlfile/recorded"
)

var disk = yamlfile.Reader{Files: source.Disk}

// write makes a folder of files, given as names and contents in turn. Scripts are executable.
func write(t testing.TB, files ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path, mode := filepath.Join(dir, file[0]), os.FileMode(0o644)
		if strings.HasSuffix(path, ".sh") {
			mode = 0o755
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file[1]), mode)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func loadText(t testing.TB, name, text string) (*Inventory, error) {
	return Load(t.Context(), disk, []string{name}, Options{Dir: write(t, name, text)})
}

func mustLoad(t testing.TB, dir string, sources ...string) *Inventory {
	t.Helper()
	inv, err := Load(t.Context(), disk, sources, Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

// describe is what record.py's function of that name gives.
func describe(inv *Inventory) value.Value {
	hosts := &value.Map{}
	for _, h := range inv.hostOrder {
		hosts.Set(h.name, h.vars.Clone())
	}
	return value.List{inv.Groups(), hosts}
}

func TestFilesReadAsInAnsible(t *testing.T) {
	for _, format := range []string{"ini", "yaml"} {
		recorded.Check(t, format, func(text string) (value.Value, error) {
			inv, err := loadText(t, "hosts."+format, text)
			if err != nil {
				return nil, err
			}
			return describe(inv), nil
		})
	}
}

func TestINIValuesReadAsInAnsible(t *testing.T) {
	recorded.Check(t, "literals", func(text string) (value.Value, error) { return parseLiteral(text, value.Pos{}), nil })
}

func TestPatternsMatchAsInAnsible(t *testing.T) {
	inv := mustLoad(t, "testdata", "patterns.ini")
	recorded.Check(t, "patterns", func(pattern string) (value.Value, error) {
		hosts, _, err := inv.Match(pattern)
		return value.Of(hosts), err
	})
}

func TestMistakesNameTheirLineAndCause(t *testing.T) {
	const object = "apiVersion: kubekey.kubesphere.io/v1\nkind: Inventory\nspec:\n"
	for _, test := range []struct{ name, text, want string }{
		{"hosts", "[web]\na\n[web:var]", `hosts:3: a section's kind must be vars or children, not "var"; did you mean "vars"?`},
		{"hosts", "[web]\na\n[wbe:vars]", `hosts:3: there is no group "wbe"; did you mean "web"?`},
		{"hosts", "a\n[web:children]\na", `hosts:3: there is no group "a"; it is a host, so list it under [web]`},
		{"hosts", "[web]\nport=80", "hosts:2: a line must start with a host's name"},
		{"hosts", "[web\na", `hosts:1: the [ in "[web" is never closed`},
		{"hosts", "[web] ; old\na", "hosts:1: "},
		{"hosts", "a password=two words", "hosts:1: word 3 is not NAME=VALUE"},
		{"hosts", "a:99999", "hosts:1: the port"},
		{"hosts", "a[3:1]", "hosts:1: the range [3:1] ends before it starts"},
		{"hosts", "a[0:99999999999]", "hosts:1: the range [0:99999999999] has more than the limit"},
		{"hosts", "a[1:999][1:999][1:999]", "hosts:1: the inventory has more than the limit"},
		{"hosts", "all:\n  hosts:\n\ta:", "hosts:3: invalid YAML"},
		{"hosts", "#!/bin/sh\necho {}", "hosts:1: this is a program, but it is not executable"},
		{"hosts", "\x00\x01\x02", "hosts: the file is not UTF-8 or UTF-16 text"},
		{"hosts.toml", "[web.hosts.a]", "hosts.toml: TOML inventories are not supported"},
		{"hosts.yml", "al", "hosts.yml:1: a YAML inventory must be a mapping"},
		{"hosts.yml", "all:\n  host:\n    a:", `hosts.yml:2: the group "all" has the unknown key "host"; did you mean "hosts"?`},
		{"hosts.yml", "all:\n  hosts:\n    - a", `hosts.yml:2: hosts of the group "all" must be a mapping`},
		{"hosts.yml", "all:\n  hosts:\n    no:", "hosts.yml:3: the name of a host reads as False"},
		{"hosts.yml", "apiVersion: v1\nkind: Pod", "hosts.yml:1: a Pod of v1 is not an inventory"},
		{"hosts.yml", object + "  hosts: {node1: }\n  groups:\n    etcd: {hosts: [nod1]}", `hosts.yml:6: the host "nod1" is not in spec.hosts; did you mean "node1"?`},
		{"hosts.yml", object + "  hosts:\n    a: {connector: {pasword: x}}", `hosts.yml:5: the connector has the unknown key "pasword"; did you mean "password"?`},
		{"hosts.yml", object + "  hosts:\n    a: {connector: {type: kubernetes}}", "hosts.yml:5: the connector type 'kubernetes' is not supported"},
		{"hosts.sh", "#!/bin/sh\necho no token >&2; exit 3", "hosts.sh --list: exit status 3: no token"},
		{"hosts.sh", "#!/bin/sh\n", "hosts.sh: --list printed nothing"},
		{"hosts.sh", "#!/bin/sh\necho hello", "hosts.sh --list must print a JSON object"},
		{"hosts.sh", "#!/bin/sh\nexec yes", "hosts.sh --list printed more than the limit"},
	} {
		if _, err := loadText(t, test.name, test.text); err == nil || !strings.Contains(err.Error(), "/"+test.want) {
			t.Errorf("%q: got %v, want %s", test.text, err, test.want)
		}
	}
}

func TestWhatIsProbablyAMistakeGetsAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"a x=1 # fine\nb x='#'\nc password=ab#cd":              "hosts:3: a # in the middle",
		"a\n[all:vars]\nx=1 # fine\ny='a # b'\nz=prod # check": "hosts:5: what looks like a comment",
		"a\n[a]": "both a host and a group",
		"":       "no hosts in the inventory",
	} {
		var warnings []string
		reader := yamlfile.Reader{Files: source.Disk, Warn: func(text string) { warnings = append(warnings, text) }}
		_, err := Load(t.Context(), reader, []string{"hosts"}, Options{Dir: write(t, "hosts", text)})
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: got %q, %v", text, warnings, err)
		}
	}
}

func FuzzINI(f *testing.F) {
	recorded.Seed(f, "ini")
	f.Fuzz(func(t *testing.T, text string) {
		l := &loader{inv: New(), source: "/hosts"}
		if err := l.ini(text, false); err != nil {
			if placed, ok := errors.AsType[*value.Error](err); !ok || placed.Pos.Line == 0 {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		if all := l.inv.Hosts(); len(all) != len(l.inv.hosts) {
			t.Errorf("all has %d of %d hosts", len(all), len(l.inv.hosts))
		}
	})
}

func FuzzLiteral(f *testing.F) {
	recorded.Seed(f, "literals")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := valuecodec.Decode(valuecodec.Encode(parseLiteral(text, value.Pos{})), nil); err != nil {
			t.Error(err)
		}
	})
}

func FuzzPattern(f *testing.F) {
	recorded.Seed(f, "patterns")
	inv := mustLoad(f, "testdata", "patterns.ini")
	f.Fuzz(func(t *testing.T, pattern string) {
		hosts, _, _ := inv.Match(pattern)
		for i, name := range hosts {
			if !inv.Has(name) || slices.Contains(hosts[:i], name) {
				t.Errorf("%q is unknown or repeated in %q", name, hosts)
			}
		}
	})
}
