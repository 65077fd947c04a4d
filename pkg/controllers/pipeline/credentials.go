package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/inventory"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// addCredentials reads the Secrets and host keys of the Inventory as they are now, so that a run can go on after they change.
func (t *turn) addCredentials(ctx context.Context, config *engine.Config) error {
	ref := t.pipeline.Spec.InventoryRef
	if ref == nil {
		return errors.New("spec.inventoryRef is missing")
	}
	var object v1alpha1.Inventory
	if err := kube.Get(ctx, t.client, client.ObjectKey{Namespace: t.pipeline.Namespace, Name: ref.Name}, &object); err != nil {
		return fmt.Errorf("reading the hosts' credentials: %w", err)
	}
	secrets := kube.NewSecretReader(t.client, object.Namespace)
	vars, err := credentialVars(ctx, secrets, object.Spec.Connection, config)
	if err == nil {
		err = config.Inventory.SetGroupVars(inventory.All, vars)
	}
	if err != nil {
		return fmt.Errorf("inventory %s: %w", object.Name, err)
	}
	config.Hosts.PinnedKeys = map[string][]string{}
	for _, h := range object.Spec.Hosts {
		if !config.Inventory.Has(h.Name) {
			continue
		}
		if len(h.HostKeys) > 0 {
			config.Hosts.PinnedKeys[h.Name] = h.HostKeys
		}
		if vars, err = credentialVars(ctx, secrets, h.Connection, config); err != nil {
			return fmt.Errorf("inventory %s, host %s: %w", object.Name, h.Name, err)
		}
		config.Inventory.SetHostVars(h.Name, vars)
	}
	return nil
}

func credentialVars(ctx context.Context, secrets *kube.SecretReader, connection *v1alpha1.Connection, config *engine.Config) (*value.Map, error) {
	vars := value.NewMap()
	if connection == nil {
		return vars, nil
	}
	for _, credential := range []struct {
		variable string
		ref      *v1alpha1.SecretKey
	}{
		{"ansible_password", connection.PasswordRef},
		{"ansible_become_password", connection.BecomePasswordRef},
		{"ansible_private_key", connection.PrivateKeyRef},
	} {
		if credential.ref == nil {
			continue
		}
		data, err := secrets.Read(ctx, *credential.ref)
		if err != nil {
			return nil, err
		}
		// A Secret made from a file ends in a newline, which no password prompt could take.
		secret := strings.TrimRight(string(data), "\r\n")
		vars.Set(credential.variable, secret)
		config.Secrets = append(config.Secrets, secret)
	}
	return vars, nil
}
