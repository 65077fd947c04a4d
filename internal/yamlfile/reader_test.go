package yamlfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

func TestVaultedFilesReportTheirValues(t *testing.T) {
	keys := vault.NewKeyring("first-password")
	vars, err := Reader{Files: vault.Files(source.Disk, keys), Keys: keys}.ReadVars("../vault/testdata/vars.yml.vault")
	if err != nil || vars.At("db_password") != "hunter2-hunter2" || vars.At("port") != int64(5432) {
		t.Fatalf("got %s, %v", value.Repr(vars), err)
	}
	for text, want := range map[string]bool{"hunter2-hunter2": true, "alice": true, "5432": true, "{{ x }}-tail": true, "db_password": false} {
		if slices.Contains(keys.Secrets(), text) != want {
			t.Errorf("%q: the secrets are %q", text, keys.Secrets())
		}
	}
}

func TestVaultValuesNeedAPasswordOnlyWhenUsed(t *testing.T) {
	const path = "../vault/testdata/inline.yml"
	resolve := func(keys *vault.Keyring) (value.Value, error) {
		vars, err := Reader{Files: source.Disk, Keys: keys}.ReadVars(path)
		if err != nil {
			t.Fatal(err)
		}
		return vars.At("token").(value.Deferred).Resolve()
	}
	if _, err := resolve(nil); !errors.Is(err, vault.ErrNoPassword) || !strings.HasPrefix(err.Error(), path+":1: ") {
		t.Errorf("got %v", err)
	}
	if got, err := resolve(vault.NewKeyring("first-password")); got != "inline {{ 1 + 1 }} secret" || err != nil {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestReadVarsNamed(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"web/10.yml": "a: 1\nb: 1", "web/20/deep": "b: 2", "web/30.json": `{"c": 3}`,
		"web/.hidden": "a: 0", "web/old~": "a: 0", "web/README.md": "- no",
		"db.yml": "a: yml", "db.yaml": "a: yaml", "none.yml": "# nothing", "list.yml": "- a", "ini.yml": "a=1",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	var warnings []string
	reader := Reader{Files: source.Disk, Warn: func(text string) { warnings = append(warnings, text) }}
	for name, want := range map[string]string{"web": "{'a': 1, 'b': 2, 'c': 3}", "db": "{'a': 'yml'}", "none": "{}"} {
		if vars, err := reader.ReadVarsNamed(dir, name); err != nil || vars == nil || value.Repr(vars) != want {
			t.Errorf("%s: got %s, %v", name, value.Repr(vars), err)
		}
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "db.yaml is not read") {
		t.Errorf("warnings: %q", warnings)
	}
	if vars, err := reader.ReadVarsNamed(dir, "absent"); vars != nil || err != nil {
		t.Errorf("got %v, %v", vars, err)
	}
	for _, name := range []string{"list", "ini"} {
		if _, err := reader.ReadVarsNamed(dir, name); err == nil || !strings.Contains(err.Error(), name+".yml:1: a variables file must") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := reader.Read(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if err := os.Symlink(".", filepath.Join(dir, "web", "loop")); err != nil {
		t.Fatal(err)
	}
	if _, err := reader.ReadVarsNamed(dir, "web"); err == nil || !strings.Contains(err.Error(), "loop of links") {
		t.Errorf("got %v", err)
	}
}
