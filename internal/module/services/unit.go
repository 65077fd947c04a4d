package services

import (
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// unit is what systemctl says of one unit.
type unit struct {
	properties *value.Map
	// fileState and enabledCode are the output and exit code of is-enabled.
	fileState   string
	enabledCode int
}

// parseProperties reads the output of `systemctl show`, where only a command in braces spans lines.
func parseProperties(text string) *value.Map {
	properties := value.NewMap()
	lines := tool.Lines(text)
	for i := 0; i < len(lines); i++ {
		key, v, ok := strings.Cut(lines[i], "=")
		if !ok {
			continue
		}
		for strings.HasPrefix(key, "Exec") && strings.HasPrefix(v, "{") && !strings.HasSuffix(v, "}") && i+1 < len(lines) {
			i++
			v += "\n" + lines[i]
		}
		properties.Set(key, strings.TrimSpace(v))
	}
	return properties
}

func (u unit) property(name string) string {
	text, _ := u.properties.At(name).(string)
	return text
}

func (u unit) exists() bool {
	if state := u.property("LoadState"); state != "" && state != "not-found" {
		return true
	}
	return u.fileState != "" && u.fileState != "not-found"
}

// enabled is false for the states that is-enabled accepts although `enable` has work left to do.
func (u unit) enabled() bool {
	return u.enabledCode == 0 && !slices.Contains([]string{"enabled-runtime", "indirect", "alias"}, u.fileState)
}

// plan returns the systemctl verbs that take the unit to the state wanted.
func (u unit) plan(a *systemdArgs) ([]string, error) {
	if !u.exists() && (a.Enabled != nil || a.State != "") {
		// Roles test for this wording in failed_when.
		return nil, fmt.Errorf("Could not find the requested service %s: host", a.Name) //nolint:staticcheck // see above
	}
	if state := u.property("LoadState"); state == "error" || state == "bad-setting" {
		return nil, fmt.Errorf("systemd cannot load %s: %s", a.Name, u.property("LoadError"))
	}
	var verbs tool.Words
	masked := u.fileState == "masked"
	verbs.If(a.Masked != nil && !*a.Masked && masked, "unmask")
	if a.Enabled != nil {
		verbs.If(*a.Enabled && !u.enabled(), "enable")
		// A static unit has no links to remove, so disabling it would be a change on every run.
		verbs.If(!*a.Enabled && u.enabled() && u.fileState != "static", "disable")
	}
	active := u.property("ActiveState")
	if a.State != "" && active == "" {
		return nil, fmt.Errorf("systemd does not say whether %s runs; is it the host's init?", a.Name)
	}
	running := active == "active" || active == "activating" || active == "reloading" ||
		active == "deactivating" && a.State == "stopped"
	if verb := stateVerb(a.State, running); verb != "" {
		verbs = append(verbs, verb)
	}
	verbs.If(a.Masked != nil && *a.Masked && !masked, "mask")
	return verbs, nil
}

// stateVerb returns what to tell any init system, or "" if the service is in the state already.
func stateVerb(state string, running bool) string {
	switch {
	case state == "" || state == "started" && running || state == "stopped" && !running:
		return ""
	case state == "stopped":
		return "stop"
	case !running:
		return "start"
	}
	return strings.TrimSuffix(state, "ed")
}
