// Package nodeconfig works out, from a cluster's spec, all that one host is to have. It touches nothing.
package nodeconfig

import (
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Config is what one host is to have.
type Config struct {
	Node, Address string
	Role          v1alpha1.Role
	// Endpoint is the HOST:PORT at which the node reaches the API.
	Endpoint string
	// Programs, Packages and Images are only those that this host needs. Images lacks HAProxy.
	Programs, Packages []bundle.File
	Images             []bundle.Image
	// HAProxy is nil behind a load balancer.
	HAProxy *bundle.Image
	Files   []File
	// Fixed holds the settings that cannot change on a node that has joined, by the path of their field
	// in the spec. Short values stand as they are, and long ones as a digest. Unset ones are left out.
	Fixed map[string]string
	// Parts holds a revision of each thing that an Update can change, by one of the Part names.
	Parts map[string]string
}

// The parts that an Update can change. Images are not among them, as containerd itself says which it has.
const (
	PartEndpoint   = "endpoint"
	PartRegistries = "registries"
	PartPackages   = "packages"
)

// File is a file of settings.
type File struct {
	Path, Content string
	// Private files hold a secret, and have mode 0600.
	Private bool
}
