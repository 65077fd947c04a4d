// Package builtin holds the files that are compiled into kk.
package builtin

import "embed"

// CRDs holds crds/*.yaml, which controller-gen writes from pkg/apis.
//
//go:embed crds/*.yaml
var CRDs embed.FS
