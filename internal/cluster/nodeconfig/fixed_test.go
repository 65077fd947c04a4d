package nodeconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func changed(a, b map[string]string) (keys []string) {
	for key := range b {
		if a[key] != b[key] {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestFixedNamesEachSetting(t *testing.T) {
	base := configure(t, input(t, "", 0)).Fixed
	for field, text := range map[string]string{
		"version":                        "version: 1.34.4",
		"components.runc":                "components: {runc: 1.0.0}",
		"components.haproxy":             `components: {haproxy: "2.6"}`,
		"network.podCIDR":                "network: {podCIDR: 10.1.0.0/16}",
		"network.serviceCIDR":            "network: {serviceCIDR: 10.1.0.0/16}",
		"network.dnsDomain":              "network: {dnsDomain: a}",
		"network.plugin":                 "network: {plugin: none}",
		"network.nameservers":            "network: {nameservers: [192.0.2.1]}",
		"endpoint.localPort":             "endpoint: {localPort: 7443}",
		"endpoint.loadBalancer":          `endpoint: {loadBalancer: "a:1"}`,
		"certificateNames":               "certificateNames: [a]",
		"kubeadm.scheduler.extraArgs":    `kubeadm: {scheduler: {extraArgs: [{name: v, value: "2"}]}}`,
		"kubelet.failCgroupV1":           "kubelet: {failCgroupV1: false}",
		"kubeProxy.conntrack.maxPerCore": "kubeProxy: {conntrack: {maxPerCore: 0}}",
		"containerd.config":              "containerd: {config: oom_score = 1}",
		"hosts.address":                  "hosts: [{name: c1, address: 10.0.0.9, role: control-plane}]",
	} {
		assert.Equal(t, []string{field}, changed(base, configure(t, input(t, text, 0)).Fixed))
	}
}

func TestFixedIgnoresFormAndWhatMayChange(t *testing.T) {
	a := input(t, `
certificateNames: [a, b]
kubelet: {maxPods: 200, failSwapOn: false}
containerd: {config: "oom_score = 1\ndebug.level = 'warn'"}`, 0)
	b := input(t, threeAndOne+`
version: v1.34.3
certificateNames: [B, a, a]
components: {kubeRouter: 2.1.0, pause: 3.10.1}
network: {podCIDR: 10.244.0.0/16, overlay: false}
images: [busybox]
registries: [{name: docker.io, mirrors: ["https://m"]}]
kubeadm: {apiServer: {extraArgs: []}}
kubelet: {failSwapOn: false, maxPods: 200, logging: null}
containerd: {config: "version = 3 # a comment\noom_score=0x1\n[debug]\n  level = \"warn\"\n[metrics]"}`, 0)
	assert.Equal(t, configure(t, a).Fixed, configure(t, b).Fixed)
}

// Hosts keep these values, so every later release has to arrive at the same.
func TestFixedKeepsItsSpelling(t *testing.T) {
	fixed := configure(t, input(t, `
kubeadm: {apiServer: {extraArgs: [{value: "2", name: v}]}}
kubelet: {maxPods: 200}
containerd: {config: oom_score = 1}`, 0)).Fixed
	assert.Equal(t, "200", fixed["kubelet.maxPods"])
	assert.Equal(t, "sha256:49a810ab9e82dd9adef494fed1df1d14e3cc39e3d26c0c0a99053294756abf85", fixed["kubeadm.apiServer.extraArgs"])
	assert.Equal(t, "sha256:36edeef34fc1102e38228fb1c01a04c522bb1f80b8b5c219b1d2dee9f2793d6d", fixed["containerd.config"])
}

func TestOnlyControlPlanesChangeAnotherHost(t *testing.T) {
	in := input(t, threeAndOne, 0)
	before := configure(t, in)
	hosts := in.Spec.Hosts
	hosts[1], hosts[2] = hosts[2], hosts[1]
	in.Spec.Hosts = hosts[:3]
	assert.Equal(t, before, configure(t, in))
	hosts[2].Address = "10.0.0.9"
	assert.Equal(t, []string{PartEndpoint}, changed(before.Parts, configure(t, in).Parts))
}
