package builtin

import _ "embed"

// KubeRouter is the manifest of the default pod network, as a text/template.
//
//go:embed addons/kube-router.yaml.tmpl
var KubeRouter string
