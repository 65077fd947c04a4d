// Package examples runs the examples that need no host. The end-to-end tests run site/.
package examples

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"kk.dev/kk/test/binary"
)

var kk string

func TestMain(m *testing.M) { os.Exit(binary.Main(m, &kk)) }

func TestExamples(t *testing.T) {
	for args, want := range map[string]string{
		"hello/pipeline.yaml":                           "this handler runs, once",
		"object/pipeline.yaml":                          "Hello from laptop",
		"-i site/hosts.ini site/site.yaml --list-tasks": "maintenance : Write the units",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command(kk, strings.Fields("run "+args)...)
			cmd.Env = binary.Env(t.TempDir())
			output, err := cmd.CombinedOutput()
			if err != nil || !strings.Contains(string(output), want) || strings.Contains(strings.ToLower(string(output)), "warning") {
				t.Errorf("%v; want %q and no warning in:\n%s", err, want, output)
			}
		})
	}
}
