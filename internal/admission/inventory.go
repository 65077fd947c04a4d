package admission

import (
	"maps"
	"slices"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// maxHints bounds the search for near names, each of which goes through every name.
const maxHints = 20

// InventoryProblems is for an Inventory that is read from a file, and so meets no API.
func InventoryProblems(inventory *v1alpha1.Inventory) field.ErrorList {
	var r report
	checkInventory(&r, inventory, nil)
	return r.problems
}

func checkInventory(r *report, inventory, _ *v1alpha1.Inventory) {
	spec := &inventory.Spec
	eachCredential(spec, r.secretKey)
	hosts, children := map[string]bool{}, map[string][]string{}
	for i, host := range spec.Hosts {
		if hosts[host.Name] {
			r.refuse(kube.Item("spec.hosts", i), "the host %q is listed twice", host.Name)
		}
		hosts[host.Name] = true
		r.problems = append(r.problems, clusterspec.LabelProblems(kube.Item("spec.hosts", i)+".labels", host.Labels)...)
		if host.NodeAddress != "" {
			r.problems = append(r.problems, clusterspec.AddressProblems(kube.Item("spec.hosts", i)+".nodeAddress", host.NodeAddress)...)
		}
		for _, key := range host.HostKeys {
			if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil {
				r.refuse(kube.Item("spec.hosts", i)+".hostKeys", "a key of %s is not a public key such as \"ssh-ed25519 AAAA...\"", host.Name)
			}
		}
	}
	for _, group := range spec.Groups {
		children[group.Name] = append(children[group.Name], group.Children...)
	}
	for i, group := range spec.Groups {
		for _, host := range group.Hosts {
			if !hosts[host] {
				r.refuse(kube.Item("spec.groups", i)+".hosts", "spec.hosts has no host %q%s", host, hint(r, host, hosts))
			}
		}
		for _, child := range group.Children {
			if _, ok := children[child]; !ok {
				r.refuse(kube.Item("spec.groups", i)+".children", "spec.groups has no group %q%s", child, hint(r, child, children))
			}
		}
	}
	if group := loop(children); group != "" {
		r.refuse("spec.groups", "the group %q is its own descendant", group)
	}
}

// loop returns a group that can be reached from itself, if there is one.
func loop(children map[string][]string) (found string) {
	// A group is here once it is entered, and true once it is left.
	left := map[string]bool{}
	var loops func(group string) bool
	loops = func(group string) bool {
		if done, entered := left[group]; entered {
			found = group
			return !done
		}
		left[group] = false
		left[group] = !slices.ContainsFunc(children[group], loops)
		return !left[group]
	}
	if slices.ContainsFunc(slices.Sorted(maps.Keys(children)), loops) {
		return found
	}
	return ""
}

func hint[V any](r *report, name string, known map[string]V) string {
	if len(r.problems) >= maxHints {
		return ""
	}
	return suggest.Hint(name, slices.Sorted(maps.Keys(known)))
}

func eachCredential(spec *v1alpha1.InventorySpec, visit func(path string, ref v1alpha1.SecretKey)) {
	of := func(path string, c *v1alpha1.Connection) {
		names := []string{"passwordRef", "privateKeyRef", "becomePasswordRef"}
		for i, ref := range []*v1alpha1.SecretKey{c.PasswordRef, c.PrivateKeyRef, c.BecomePasswordRef} {
			if ref != nil {
				visit(path+".connection."+names[i], *ref)
			}
		}
	}
	if spec.Connection != nil {
		of("spec", spec.Connection)
	}
	for i, host := range spec.Hosts {
		if host.Connection != nil {
			of(kube.Item("spec.hosts", i), host.Connection)
		}
	}
}
