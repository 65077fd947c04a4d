package ansiblecfg

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// machine has a working folder, a home and a system folder under one root.
type machine struct {
	*testing.T
	root string
	env  map[string]string
}

func newMachine(t *testing.T) machine {
	m := machine{t, t.TempDir(), map[string]string{}}
	m.env["HOME"] = m.path("home")
	m.write("work/site.yml", "")
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) write(name, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(m.path(name)), 0o755), os.WriteFile(m.path(name), []byte(text), 0o644)); err != nil {
		m.Fatal(err)
	}
}

func (m machine) load() (*Config, error) {
	return load(m.path("work"), m.path("etc"), func(name string) string { return m.env[name] })
}

func (m machine) mustLoad() *Config {
	m.Helper()
	c, err := m.load()
	if err != nil {
		m.Fatal(err)
	}
	return c
}

func TestTheFirstFileFoundIsTheOnlyOneRead(t *testing.T) {
	m := newMachine(t)
	if c := m.mustLoad(); c.File != "" || c.Inventory != nil {
		t.Errorf("with no file: %+v", c)
	}
	m.write("etc/hosts", "")
	for _, name := range []string{"etc/ansible.cfg", "home/.ansible.cfg", "work/ansible.cfg"} {
		m.write(name, "[defaults]\nremote_user="+name)
		if c := m.mustLoad(); c.RemoteUser != name || !reflect.DeepEqual(c.Inventory, []string{m.path("etc/hosts")}) {
			t.Errorf("%s: %+v", name, c)
		}
	}
	if err := os.Chmod(m.path("work"), 0o777); err != nil {
		t.Fatal(err)
	}
	if c := m.mustLoad(); c.RemoteUser != "home/.ansible.cfg" || len(c.Warnings) != 1 {
		t.Errorf("in a folder that anyone can write to: %+v", c)
	}
	m.env["ANSIBLE_CONFIG"] = "."
	if c := m.mustLoad(); c.RemoteUser != "work/ansible.cfg" || c.Warnings != nil {
		t.Errorf("when named: %+v", c)
	}
}

func TestSettings(t *testing.T) {
	m := newMachine(t)
	m.write("project/a.cfg", "\ufeff"+strings.ReplaceAll(`# a comment
[defaults]
inventory = hosts,
    /more ; a comment
roles_path: roles:~/roles:$SHARED/roles
Remote_User = "ops"
forks = 5
timeout = 30
private_key_file = key
vault_identity_list = dev@pass, prompt
display_skipped_hosts = no
hash_behaviour = replace
host_key_checking = True
stdout_callback = yaml

[privilege_escalation]
  become = yes
  become_user = app

[ssh_connection]
ssh_args = -o ControlPath=%h;%p
ssh_extra_args = -4
pipelining = True
[galaxy]
server_list = a
`, "\n", "\r\n"))
	for name, text := range map[string]string{"ANSIBLE_CONFIG": "../project/a.cfg", "ANSIBLE_FORKS": "7", "ANSIBLE_PRIVATE_KEY_FILE": "mine", "SHARED": "/s"} {
		m.env[name] = text
	}
	want := &Config{
		File: m.path("project/a.cfg"), Inventory: []string{m.path("project/hosts"), "/more"},
		RolesPath:  []string{m.path("project/roles"), m.path("home/roles"), "/s/roles"},
		RemoteUser: "ops", Forks: 7, Timeout: 30 * time.Second, PrivateKeyFile: m.path("work/mine"),
		VaultIDs: []string{"dev@" + m.path("project/pass"), "@prompt"}, HideSkipped: true,
		Become: true, BecomeUser: "app", SSHArgs: "-o ControlPath=%h;%p -4",
	}
	if got := m.mustLoad(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNothingIsSilentlyIgnored(t *testing.T) {
	for text, want := range map[string]string{
		"host_key_checking = False": "warning :2: host_key_checking has no effect",
		"library = ./library":       "warning :2: library has no effect",
		"remote_user = a # b":       "warning :2: remote_user: the # and what follows",
		"remote_usr = a":            `warning :2: remote_usr in [defaults] is not a setting that kk knows, and has no effect; did you mean "remote_user"?`,
		"become = yes":              "warning :2: become in [defaults] is not a setting that kk knows, and has no effect; it belongs under [privilege_escalation]",
		"hash_behaviour = merge":    `error :2: hash_behaviour: "merge" is not supported`,
		"no_log = yes":              `error :2: no_log: "yes" is not supported`,
		"forks = many":              "error :2: forks: 'many' is not an integer",
		"remote_port = 70000":       "error :2: remote_port: 70000 is not between",
		"gathering = smrt":          `error :2: gathering: "smrt" is not one of`,
		"forks = 1\nforks = 2":      "error :3: forks is also set on line 2",
		"forks":                     "error :2: a line must be",
	} {
		m := newMachine(t)
		m.write("work/ansible.cfg", "[defaults]\n"+text)
		c, err := m.load()
		var got string
		if err != nil {
			got = "error " + err.Error()
		} else {
			got = "warning " + strings.Join(c.Warnings, "\n")
		}
		if got = strings.Replace(got, m.path("work/ansible.cfg"), "", 1); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[a]\nb = c ; d\n  e\n# f\ng: h")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parse(text, "/f")
		for _, e := range entries {
			if e.section == "" || e.key == "" || e.pos.Line < 2 {
				t.Errorf("got %+v", e)
			}
		}
	})
}
