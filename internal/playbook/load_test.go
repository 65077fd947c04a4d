package playbook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/yamlfile"
)

// load reads a txtar project whose comment is the playbook, p.yaml.
func load(t *testing.T, project string) (dir string, loader *Loader, book *Playbook, err error) {
	archive, dir := txtar.Parse([]byte(strings.TrimPrefix(project, "\n"))), t.TempDir()
	archive.Files = append(archive.Files, txtar.File{Name: "p.yaml", Data: archive.Comment})
	for _, file := range archive.Files {
		path := filepath.Join(dir, file.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loader = &Loader{Reader: yamlfile.Reader{Files: source.Disk}}
	book, err = loader.Load(t.Context(), []string{filepath.Join(dir, "p.yaml")})
	return dir, loader, book, err
}

// wantLines checks that each line of got starts with the place, and holds the words, of a wanted "place|words".
func wantLines(t *testing.T, dir string, got []string, want ...string) {
	t.Helper()
	for _, entry := range want {
		place, words, _ := strings.Cut(entry, "|")
		i := slices.IndexFunc(got, func(line string) bool {
			return strings.HasPrefix(line, dir+"/"+place+": ") && strings.Contains(line, words)
		})
		if i < 0 {
			t.Errorf("missing: %s", entry)
			continue
		}
		got = slices.Delete(got, i, i+1)
	}
	for _, line := range got {
		t.Errorf("unexpected: %s", line)
	}
}

func TestMistakesAreReportedTogetherWithPlaceAndSuggestion(t *testing.T) {
	dir, _, _, err := load(t, `
- hosts: all
  gather_fact: false
  strategy: fre
  vars_files: [absent.yaml]
  roles: [wbe, web, {role: web, wehn: x}]
  tasks:
    - debug: {msg: hi}
      wehn: true
    - lineinfiel: {path: x}
    - copy: {dset: x, content: y}
    - debug: {msg: "{{ x | defualt(1) }}"}
    - shell: docker ps --format '{{ .Names }}'
    - file: {path: x, state: directroy}
    - {debug: {}, when: x is defnied}
    - {debug: {}, with_itmes: [1]}
    - {debug: {}, loop: [1], loop_control: {loop_vra: x}}
    - {debug: {}, become: maybe}
    - {debug: {}, ping: {}}
    - copy:
      dest: x
    - name: nothing
    - import_tasks: setpu.yaml
    - include_tasks: setup.yaml
    - {include_tasks: setup.yaml, become: true}
    - include_role: {name: web, tasks_from: mian}
    - {import_tasks: setup.yaml, loop: [1]}
    - {debug: {}, register: 2fast}
    - template: {src: a.j2, dest: x}
    - {block: [], loop: [1]}
    - import_tasks: "{{ ansible_os_family }}.yaml"
    - {debug: {}, sudo: true}
- tasks: []
- debug: {}
- import_playbook: p.yaml
-- setup.yaml --
- pnig:
-- roles/web/tasks/main.yaml --
- assert: {that: "x =="}
-- templates/a.j2 --
fine
{{ x | uper }}
`)
	if err == nil {
		t.Fatal("no error")
	}
	wantLines(t, dir, strings.Split(err.Error(), "\n"),
		`p.yaml:2|did you mean "gather_facts"`, `p.yaml:3|did you mean "free"`, `p.yaml:4|absent.yaml`,
		`p.yaml:5|did you mean "web"`, `p.yaml:5|did you mean "when"`, `roles/web/tasks/main.yaml:1|`,
		`p.yaml:8|did you mean "when"`, `p.yaml:9|did you mean "lineinfile"`, `p.yaml:10|did you mean "dest"`,
		`p.yaml:11|did you mean "default"`, `p.yaml:12|Go`, `p.yaml:13|did you mean "directory"`, `p.yaml:14|did you mean "defined"`,
		`p.yaml:15|did you mean "items"`, `p.yaml:16|did you mean "loop_var"`, `p.yaml:17|not a boolean`, `p.yaml:18|only one module`,
		`p.yaml:19|needs the argument "dest"`, `p.yaml:20|indent it`, `p.yaml:21|calls no module`, `p.yaml:22|did you mean "setup.yaml"`,
		`setup.yaml:1|did you mean "ping"`, `p.yaml:24|under `+"`apply`", `p.yaml:25|did you mean "main.yaml"`, `p.yaml:26|cannot loop`,
		`p.yaml:27|cannot name a variable`, `templates/a.j2:2|did you mean "upper"`, `p.yaml:29|not a keyword of a block`,
		`p.yaml:30|without host variables`, `p.yaml:31|replaced it with become`, "p.yaml:32|needs `hosts`", `p.yaml:33|this is a task`,
		`p.yaml:34|imports itself`,
	)
}

func TestWhatMayNeverMatterIsOnlyAWarning(t *testing.T) {
	dir, _, book, err := load(t, `
- hosts: all
  tasks:
    - {debug: {no_such: 1}, ignore_errors: true}
    - {zypper: {name: x}, when: ansible_os_family == 'Suse'}
    - {include_tasks: windows.yaml, when: ansible_os_family == 'Windows'}
    - include_tasks: made-later.yaml
    - {mine: {}, when: false}
    - {seport: {ports: 1}, when: false}
    - {debug: {}, with_some.collection.lookup: x, when: false}
    - {debug: {msg: "{{ 1 | some.collection.filter }}"}, when: false}
- hosts: all
  tasks:
    - {command: "true", notify: restrat}
  handlers:
    - {name: restart, command: "true"}
-- library/mine.py --
-- windows.yaml --
- odd_module:
`)
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, dir, book.Warnings, `p.yaml:3|no_such`, `p.yaml:4|kk has no module "zypper"`, `windows.yaml:1|odd_module`,
		`p.yaml:6|made-later.yaml`, `p.yaml:7|library/mine.py`, `p.yaml:8|kk has no module "seport"`, `p.yaml:9|some.collection.lookup`,
		`p.yaml:10|some.collection.filter`, `p.yaml:13|did you mean "restart"`)
}

func TestCyclesAreRefused(t *testing.T) {
	dir, _, _, err := load(t, `
- hosts: all
  roles: [a]
  tasks:
    - import_tasks: self.yaml
    - include_tasks: recursive.yaml
-- self.yaml --
- import_tasks: self.yaml
-- recursive.yaml --
- {include_tasks: recursive.yaml, when: more}
-- roles/a/meta/main.yaml --
dependencies: [b]
-- roles/b/meta/main.yaml --
dependencies: [a]
`)
	if err == nil {
		t.Fatal("no error")
	}
	wantLines(t, dir, strings.Split(err.Error(), "\n"), "self.yaml:1|imports itself", "roles/b/meta/main.yaml:1|depends on itself")
}

func TestCaptureTakesWhatARunMayNeedAndNotTheWholeFolder(t *testing.T) {
	dir, _, book, err := load(t, `
- hosts: all
  roles: [web]
  tasks:
    - copy: {src: motd, dest: x}
    - template: {src: "conf/{{ name }}.conf", dest: x}
    - script: "{{ playbook_dir }}/bin/go.sh now"
    - copy: {src: remote, dest: x, remote_src: true}
-- motd --
-- remote --
-- other.yaml --
-- conf/a.conf --
-- bin/go.sh --
-- files/a --
-- .ssh/id --
-- roles/web/files/a --
-- roles/unused/tasks/main.yaml --
`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	_ = book.Capture(func(path string) error {
		if _, err := os.Stat(path); err == nil {
			got = append(got, strings.TrimPrefix(path, dir+"/"))
		}
		return nil
	})
	if diff := cmp.Diff([]string{"bin/go.sh", "conf", "files", "motd", "other.yaml", "p.yaml", "roles/web"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestListShowsSelectedTasksWithInheritedTags(t *testing.T) {
	_, loader, book, err := load(t, `
- hosts: "{{ target | default('web') }}"
  tags: site
  roles: [{role: web, tags: w}]
  tasks:
    - {name: Slow, ping: {}, tags: slow}
    - {ping: {}, tags: "b, a"}
-- roles/web/tasks/main.yaml --
- {name: Install, ping: {}}
`)
	if err != nil {
		t.Fatal(err)
	}
	got, err := loader.List(t.Context(), book.Plays[0], nil, []string{"slow"})
	want := Listing{File: got.File, Name: "web", Patterns: []string{"web"}, Tags: []string{"site"}, Tasks: []ListedTask{
		{"web : Install", []string{"site", "w"}}, {"ping", []string{"a", "b", "site"}},
	}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
