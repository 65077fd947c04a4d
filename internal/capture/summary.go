package capture

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/inventory"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// summaryBudget keeps an Inventory well under what one API object may hold.
const summaryBudget = 900 << 10

// summary is the Inventory that is stored for people to read: hosts, addresses and groups, and no
// variable, since any may be a password. The run itself reads only its credentials and host keys.
func (p *Project) summary() *v1alpha1.InventorySpec {
	spec, written := &v1alpha1.InventorySpec{}, map[string]v1alpha1.Host{}
	for _, object := range p.objects {
		if object.Spec.Connection != nil {
			spec.Connection = object.Spec.Connection
		}
		for _, host := range object.Spec.Hosts {
			written[host.Name] = host
		}
	}
	const overhead = 24
	size := 0
	for _, name := range p.inventory.Hosts() {
		host := v1alpha1.Host{Name: name, Address: p.address(name), Connection: written[name].Connection, HostKeys: written[name].HostKeys}
		if size += len(name) + len(host.Address) + overhead; size < summaryBudget || host.Connection != nil || host.HostKeys != nil {
			spec.Hosts = append(spec.Hosts, host)
		}
	}
	for name, members := range p.inventory.Groups().All() {
		hosts, _ := value.ToStrings(members)
		if name == inventory.All || name == inventory.Ungrouped {
			continue
		}
		group := v1alpha1.Group{Name: value.String(name), Hosts: hosts}
		if size += len(group.Name) + len(strings.Join(hosts, `","`)) + overhead; size < summaryBudget {
			spec.Groups = append(spec.Groups, group)
		}
	}
	if size >= summaryBudget {
		p.Warn("the stored Inventory shows only part of these hosts and groups, as one object cannot hold them; the run has them all")
	}
	// An address may come from a vault, and every vault that could hold one has now been read.
	secrets := p.reader.Keys.Secrets()
	slices.Sort(secrets)
	for i, host := range spec.Hosts {
		if _, secret := slices.BinarySearch(secrets, host.Address); secret {
			spec.Hosts[i].Address = ""
		}
	}
	return spec
}

// address is empty if it takes the engine to work it out, or to report why that fails.
func (p *Project) address(host string) string {
	vars, _ := p.inventory.Vars(host, nil, p.loader.Reader)
	address, _ := vars.At("ansible_host").(string)
	return address
}
