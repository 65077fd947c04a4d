package builtin

import "embed"

// Playbooks holds playbooks/, which does a cluster's work on its hosts. Package hostwork gives them their variables.
//
//go:embed playbooks
var Playbooks embed.FS
