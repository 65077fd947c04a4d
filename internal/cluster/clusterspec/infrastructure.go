package clusterspec

import (
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// ErrClusterAPI refuses, for a cluster in the mode ClusterAPI, what kk does for a standalone one.
var ErrClusterAPI = errors.New("its mode is ClusterAPI, so kk only provides its hosts; use kubectl and clusterctl on Cluster API's objects")

// ResolveInfrastructure is Resolve for the mode ClusterAPI.
func ResolveInfrastructure(spec *v1alpha1.KKClusterSpec) (*v1alpha1.KKClusterSpec, error) {
	return resolve(spec).result()
}

// standalone repeats a rule of the CRD, for a file that meets no API.
func (r *resolver) standalone() {
	if r.spec.Mode != "" {
		r.oneOf("spec.mode", string(r.spec.Mode), string(v1alpha1.ClusterStandalone), string(v1alpha1.ClusterAPI))
	}
	for about, v := range reflect.ValueOf(r.spec.Infrastructure).Fields() {
		if name, _, _ := strings.Cut(about.Tag.Get("json"), ","); !v.IsZero() {
			r.refuse("spec."+name, "this goes with the mode ClusterAPI")
		}
	}
}

func (r *resolver) infrastructure() {
	if endpoint := r.spec.ControlPlaneEndpoint; endpoint != (v1alpha1.APIEndpoint{}) {
		r.problems = append(r.problems, EndpointProblems("spec.controlPlaneEndpoint", endpoint.Host)...)
	}
	if ref := r.spec.InventoryRef; ref == nil || validation.IsDNS1123Subdomain(ref.Name) != nil {
		r.refuse("spec.inventoryRef", "name the Inventory, in the same namespace, whose hosts the machines are to claim")
	}
	if r.spec.ArtifactsFrom == nil {
		r.refuse("spec.artifactsFrom", "name the repository that has the hosts' programs and images; `kk bundle push` fills one, and prints this field")
	}
	r.releases()
	if r.ssh("spec.ssh", r.spec.SSH); r.spec.SSH.PrivateKeyFile != "" {
		r.refuse("spec.ssh.privateKeyFile", "a manager in a cluster reads no file; put the key in a Secret, and name that in privateKeyRef")
	}
	r.nameservers(netip.Prefix{})
	r.registries()
	r.containerd()
}

func (r *resolver) releases() {
	if len(r.spec.Releases) == 0 {
		r.refuse("spec.releases", "name a bundle for each Kubernetes version of the Machines; `kk bundle push` prints this field")
	}
	versions := map[string]int{}
	for i := range r.spec.Releases {
		entry, path := &r.spec.Releases[i], kube.Item("spec.releases", i)
		if _, err := release.For(entry.Version); err != nil {
			r.refuse(path+".version", "%v", err)
		}
		entry.Version = strings.TrimPrefix(entry.Version, "v")
		if first, seen := earlier(versions, entry.Version, i); seen {
			r.refuse(path+".version", "spec.releases[%d] is also for %s", first, entry.Version)
		}
		if blob.Digest(entry.Artifacts).Check() != nil {
			r.refuse(path+".artifacts", "give the bundle's digest, as sha256: and 64 hexadecimal digits; `kk bundle push` prints it")
		}
	}
}

// EndpointProblems returns what keeps a management cluster from reaching an API at host.
func EndpointProblems(path, host string) field.ErrorList {
	var r resolver
	name, ok := CertificateName(host)
	switch address, _ := netip.ParseAddr(name); {
	case !ok:
		r.refuse(path+".host", "%q is not a DNS name or IP address; give no scheme, and the port under port", host)
	case isLoopback(name):
		r.refuse(path+".host", "%s is loopback, which Cluster API's controllers cannot reach; give the address of a load balancer for the control planes", host)
	case address.Is6():
		r.refuse(path+".host", noIPv6)
	}
	return r.problems
}

// InventoryHost returns an Inventory's host as a cluster's, whose login falls back on the Inventory's and then on ssh.
// The error says why it cannot be a node.
func InventoryHost(inventory *v1alpha1.InventorySpec, entry v1alpha1.Host, role v1alpha1.Role, ssh v1alpha1.SSH) (v1alpha1.ClusterHost, error) {
	h := v1alpha1.ClusterHost{Name: entry.Name, Address: entry.NodeAddress, AccessAddress: entry.Address, Role: role}
	if h.AccessAddress == "" {
		h.AccessAddress = entry.Name
	}
	if _, err := netip.ParseAddr(h.AccessAddress); h.Address == "" && err != nil {
		return h, errors.New("it needs an IP address, in address or nodeAddress")
	} else if h.Address == "" || h.Address == h.AccessAddress {
		h.Address, h.AccessAddress = h.AccessAddress, ""
	}
	for _, c := range []*v1alpha1.Connection{entry.Connection, inventory.Connection} {
		if c != nil && c.Type == "local" {
			return h, errors.New("its connection is local, and a node is reached over SSH")
		} else if c != nil {
			h.SSH = inherit(h.SSH, v1alpha1.SSH{User: c.User, Port: c.Port, PasswordRef: c.PasswordRef, PrivateKeyRef: c.PrivateKeyRef, BecomePasswordRef: c.BecomePasswordRef})
		}
	}
	if name := connectionVariable(inventory, entry); name != "" {
		return h, errors.New("the Inventory sets " + name + ", which only playbooks read; use address and connection")
	}
	r := &resolver{spec: &v1alpha1.KKClusterSpec{SSH: ssh}}
	if r.host("", &h); len(r.problems) > 0 {
		return h, errors.New(r.problems[0].Detail)
	}
	return h, nil
}

// connectionVariable returns a variable that would send a playbook to another machine or account than the fields do.
func connectionVariable(inventory *v1alpha1.InventorySpec, entry v1alpha1.Host) string {
	all := []*runtime.RawExtension{entry.Vars, inventory.Vars}
	for _, group := range inventory.Groups {
		all = append(all, group.Vars)
	}
	for _, raw := range all {
		var vars map[string]json.RawMessage
		if raw == nil || json.Unmarshal(raw.Raw, &vars) != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(vars)) {
			if rest, ok := strings.CutPrefix(name, "ansible_"); ok && (strings.HasPrefix(rest, "ssh_") ||
				slices.Contains([]string{"host", "port", "user", "password", "connection", "private_key_file", "become_password"}, rest)) {
				return name
			}
		}
	}
	return ""
}
