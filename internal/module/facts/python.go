package facts

import (
	"fmt"
	"strings"

	"kk.dev/kk/internal/value"
)

// pythonScript asks the host's Python, which kk has no need of, since roles choose packages by its version.
// Without the developer tools, macOS's /usr/bin/python3 only opens a dialog that offers them.
const pythonScript = `if kk_has python3 && { [ ! -d /System/Library/CoreServices ] || xcode-select -p >/dev/null; }; then
kk_say python "$(kk_soon python3 -I -S -c 'import sys; print(sys.implementation.name, *sys.version_info); print(sys.executable)')"; fi`

func python() collector {
	return collector{name: "python", min: true, aliases: "python_version", script: pythonScript, parse: parsePython}
}

func parsePython(a *answers, facts *value.Map) {
	var (
		kind, level                 string
		major, minor, micro, serial int64
	)
	if _, err := fmt.Sscan(a.Get("python"), &kind, &major, &minor, &micro, &level, &serial); err != nil {
		return
	}
	_, executable, _ := strings.Cut(a.Get("python"), "\n")
	facts.Set("python_version", fmt.Sprintf("%d.%d.%d", major, minor, micro))
	facts.Set("python", value.NewMap("executable", executable, "type", kind,
		"version", value.NewMap("major", major, "minor", minor, "micro", micro, "releaselevel", level, "serial", serial),
		"version_info", value.List{major, minor, micro, level, serial}))
}
