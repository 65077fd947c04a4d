package library

import (
	"os"
	"strings"
	"testing"

	"kk.dev/kk/internal/jinja/syntax"
)

// What the functions give is tested against recordings in package jinja.

func TestManualNamesEveryFunction(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/templates.md")
	if err != nil {
		t.Fatal(err)
	}
	for kind, heading := range map[syntax.UseKind]string{syntax.UseFilter: "## Filters", syntax.UseTest: "## Tests"} {
		_, section, _ := strings.Cut(string(manual), heading)
		section, _, _ = strings.Cut(section, "\n## ")
		for _, name := range Names(kind) {
			if !strings.Contains(name, ".") && !strings.Contains(section, "`"+name+"`") {
				t.Errorf("the %s %s is not in the manual", kind, name)
			}
		}
	}
}
