package resume

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"kk.dev/kk/test/binary"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the points at which kk is killed")
	kk   string
)

func TestMain(m *testing.M) { os.Exit(binary.Main(m, &kk)) }

func TestKilledLocalRunsDoEverythingOnce(t *testing.T) {
	home := t.TempDir()
	Proof{
		Seed: *seed, Kills: 100, Hosts: []string{"a", "b"}, Inventory: "a ansible_connection=local\nb ansible_connection=local\n",
		Home: filepath.Join(home, "kk"), Out: t.TempDir(),
		Command: func(args ...string) *exec.Cmd {
			cmd := exec.Command(kk, args...)
			cmd.Dir, cmd.Env = home, binary.Env(home)
			return cmd
		},
		Read: func(_, path string) string {
			content, _ := os.ReadFile(path)
			return string(content)
		},
	}.Run(t)
}
