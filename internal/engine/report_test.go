package engine

import (
	"strings"
	"testing"
)

func TestAFailureShowsBothEndsOfAFlood(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - shell: echo first; yes xyzzy-plugh | head -c 1200000; echo last; false
`)
	config := r.config()
	config.Secrets = []string{"xyzzy-plugh"}
	shown := r.turn(config, ExitFailed).Failures[0].Stdout
	if len(shown) > maxShownOutput+100 || !strings.HasPrefix(shown, "first") || !strings.HasSuffix(shown, "last") || !strings.Contains(shown, "not shown") {
		t.Errorf("%d bytes were shown, starting %.20q", len(shown), shown)
	}
	if strings.Contains(shown, "xy") || strings.Contains(shown, "gh") {
		t.Error("part of a secret was shown")
	}
}

func TestAProgressBarIsLiveBesideSecrets(t *testing.T) {
	s := &secrets{known: map[string]bool{}, spellings: map[string]bool{}}
	s.learn("xyzzy\rplugh")
	const printed = "10%\r20% xyzzy\rplu"
	if got := s.mask(printed[:s.safePrefix([]byte(printed))]); got != "10%\r20% "+masked+"\r" {
		t.Errorf("got %q", got)
	}
}

func TestAnEmptyInventoryIsNamedAsTheCause(t *testing.T) {
	r := newRig(t, "- hosts: all\n-- hosts --\n")
	r.turn(r.config(), ExitOK)
	if !strings.Contains(r.output(), "the inventory has no hosts") {
		t.Errorf("got %s", r.output())
	}
}
