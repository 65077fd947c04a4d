package capture

import (
	"context"
	"errors"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Hooks checks a cluster's playbooks, whose paths start from dir, and returns a run's input that holds all that they read.
// Each run of one brings its own hosts and variables.
func Hooks(ctx context.Context, dir string, playbooks []string, warn func(string)) ([]byte, error) {
	project, err := Load(ctx, Request{
		Pipeline: &v1alpha1.Pipeline{Spec: v1alpha1.PipelineSpec{Playbooks: playbooks}}, Inventories: []string{"localhost,"}, Dir: dir, Warn: warn,
		Ask: func(context.Context, string, bool) (string, bool, error) {
			return "", false, errors.New("a cluster's hooks cannot ask questions")
		},
	})
	if err != nil {
		return nil, err
	}
	// The copy is kept outside the store, where a password would be in the clear.
	if len(project.input.VaultPasswords) > 0 {
		return nil, errors.New("a cluster's hooks cannot use Ansible Vault, which ansible.cfg or the environment sets up")
	}
	project.Passwords = Passwords{}
	input, _, err := project.Seal(ctx)
	return input, err
}
