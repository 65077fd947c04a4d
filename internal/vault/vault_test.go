package vault

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/source"
)

// ansible-vault made the files in testdata with these passwords. The second is for the vault id "prod".
const (
	firstPassword  = "first-password"
	secondPassword = "second pässword"
	prodContent    = "sixteen bytes..."
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDecrypt(t *testing.T) {
	keys, prod := NewKeyring(firstPassword, secondPassword), fixture(t, "prod.vault")
	for name, test := range map[string]struct{ data, want string }{
		"with an id":   {prod, prodContent},
		"empty":        {fixture(t, "empty.vault"), ""},
		"BOM and CRLF": {"\ufeff" + strings.ReplaceAll(prod, "\n", "\r\n"), prodContent},
		"UTF-16":       {"\xff\xfe" + strings.Join(strings.Split(prod, ""), "\x00") + "\x00", prodContent},
		"not a vault":  {"\x00plain\r\n", "\x00plain\r\n"},
	} {
		if got, err := keys.Decrypt([]byte(test.data)); string(got) != test.want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	prod, right := fixture(t, "prod.vault"), NewKeyring(secondPassword)
	lastDigit := len(prod) - 2
	for name, test := range map[string]struct {
		keys       *Keyring
		data, want string
	}{
		"no keyring":     {nil, prod, "use --vault-password-file"},
		"no password":    {NewKeyring(), prod, "use --vault-password-file"},
		"wrong password": {NewKeyring(firstPassword), prod, `vault id "prod"`},
		"cut short":      {right, prod[:len(prod)-9], "cut short"},
		"header alone":   {right, "$ANSIBLE_VAULT;1.1;AES256\n", "cut short"},
		"altered":        {right, prod[:lastDigit] + map[bool]string{true: "2", false: "1"}[prod[lastDigit] == '1'], "no vault password"},
		"other format":   {right, strings.Replace(prod, "1.2", "1.0", 1), "not supported"},
	} {
		if got, err := test.keys.Decrypt([]byte(test.data)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestEachSecretIsReportedOnce(t *testing.T) {
	keys := NewKeyring(secondPassword)
	keys.Report("early")
	var heard []string
	keys.OnSecret = func(text string) { heard = append(heard, text) }
	for range 2 {
		if got, err := (&Value{Ciphertext: fixture(t, "prod.vault"), Keys: keys}).Resolve(); got != prodContent || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		keys.Report(prodContent)
	}
	if !slices.Equal(heard, []string{prodContent}) || !slices.Equal(keys.Secrets(), []string{"early", prodContent}) {
		t.Errorf("heard %q of %q", heard, keys.Secrets())
	}
}

func TestFiles(t *testing.T) {
	files := Files(source.Disk, NewKeyring(secondPassword))
	for name, want := range map[string]string{"prod.vault": prodContent, "inline.yml": fixture(t, "inline.yml")} {
		path := filepath.Join("testdata", name)
		file, err := files.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		streamed, readErr := io.ReadAll(file)
		whole, wholeErr := files.ReadFile(path)
		info, statErr := files.Stat(path)
		if err := errors.Join(readErr, wholeErr, statErr, file.Close()); err != nil {
			t.Fatal(err)
		}
		if string(streamed) != want || string(whole) != want || info.Size() != int64(len(want)) {
			t.Errorf("%s: got %q, %q and size %d", name, streamed, whole, info.Size())
		}
	}
	const locked = "testdata/empty.vault"
	if _, err := files.Stat(locked); err != nil {
		t.Errorf("a vault with another password is not found: %v", err)
	}
	if _, err := files.Open(locked); err == nil || !strings.HasPrefix(err.Error(), locked+": cannot decrypt") {
		t.Errorf("got %v", err)
	}
	if data, err := Raw(files).ReadFile(locked); err != nil || !IsEncrypted(data) {
		t.Errorf("Raw gives %q, %v", data, err)
	}
}

func TestReadPassword(t *testing.T) {
	for _, test := range []struct {
		name, content string
		mode          os.FileMode
		want          string
	}{
		{"plain", " pass word\n", 0o600, "pass word"},
		{"windows", "\ufeffpass\r\n", 0o600, "pass"},
		{"only-marked-executable", "pass\n", 0o700, "pass"},
		{"program", "#!/bin/sh\necho pass $#", 0o700, "pass 0"},
		{"keys-client.sh", "#!/bin/sh\necho \"$@\"", 0o700, "--vault-id prod"},
		{"failing", "#!/bin/sh\necho pass; exit 2", 0o700, ""},
		{"empty", "\n", 0o600, ""},
	} {
		path := filepath.Join(t.TempDir(), test.name)
		if err := os.WriteFile(path, []byte(test.content), test.mode); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadPassword(t.Context(), path, "prod"); got != test.want || (err != nil) != (test.want == "") {
			t.Errorf("%s: got %q, %v", test.name, got, err)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	f.Add(fixture(f, "prod.vault"))
	f.Fuzz(func(t *testing.T, data string) {
		got, err := NewKeyring(secondPassword).Decrypt([]byte(data))
		if err == nil && IsEncrypted([]byte(data)) && string(got) != prodContent {
			t.Errorf("an altered vault opened as %q", got)
		}
	})
}
