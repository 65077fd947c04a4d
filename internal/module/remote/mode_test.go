package remote

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"kk.dev/kk/internal/value"
)

func TestModes(t *testing.T) {
	for _, c := range []struct {
		mode       value.Value
		from, want uint32
		isDir      bool
	}{
		{"0644", 0o777, 0o644, false}, {"755", 0, 0o755, false}, {"0o600", 0, 0o600, false}, {int64(0o640), 0, 0o640, false},
		{int64(644), 0, 0o1204, false}, {"u=rw,go=r", 0o4777, 0o644, false}, {"+w", 0o444, 0o644, false}, {"a+X", 0o644, 0o644, false},
		{"a+X", 0o744, 0o755, false}, {"a+X", 0o600, 0o711, true}, {"g=u-w", 0o700, 0o750, false}, {"ug+s,o+t", 0o755, 0o7755, true},
		{"o=", 0o1777, 0o770, true}, {nil, 0o123, 0o123, false},
	} {
		mode, err := ParseMode(c.mode)
		if got := mode.Apply(c.from, c.isDir, 0o022); err != nil || got != c.want {
			t.Errorf("%v on %04o = %04o, %v; want %04o", c.mode, c.from, got, err, c.want)
		}
	}
	for _, bad := range []value.Value{"rwx", "0999", "z+r", "u+q", "u=r,", "17777", int64(-1), true, "u+r;id"} {
		if _, err := ParseMode(bad); err == nil {
			t.Errorf("ParseMode(%v) succeeded", bad)
		}
	}
}

func TestModeScriptAgreesWithApply(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(letters string, least, most int) (s string) {
		for range least + random.IntN(most-least+1) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	var script, want strings.Builder
	for range 300 {
		text := some("ugoa", 0, 2) + some("+-=", 1, 1) + some("rwxXstugo", 0, 4) + "," + some("ugo", 0, 1) + some("+-=", 1, 1) + some("rwxX", 0, 2)
		mode, err := ParseMode(text)
		if err != nil {
			t.Fatal(err)
		}
		from, isDir := random.Uint32N(0o10000), random.IntN(2)
		fmt.Fprintf(&script, "m=%d kk_folder=%d\n%secho %s $m\n", from, isDir, mode.script(), text)
		fmt.Fprintln(&want, text, mode.Apply(from, isDir == 1, 0o027))
	}
	got, err := exec.Command("/bin/sh", "-c", "umask 027\n"+script.String()).CombinedOutput()
	if err != nil || string(got) != want.String() {
		t.Fatalf("the shell (%v) gives:\n%s\nwant:\n%s", err, got, &want)
	}
}
