package facts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/module/moduletest"
)

func TestPythonFacts(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	r.Write("bin/python3", "#!/bin/sh\nprintf 'cpython 3 11 2 final 0\\n/opt/my python/python3\\n'\n")
	r.Env["PATH"] = r.Path("bin") + ":" + r.Sh(`chmod +x bin/python3; printf %s "$PATH"`)
	expect(t, r.Run("setup", "gather_subset", "min").Facts, "ansible_python_version", "3.11.2", "ansible_python.version.minor", "11",
		"ansible_python.version_info", "[3, 11, 2, 'final', 0]", "ansible_python.executable", "/opt/my python/python3")
	require.False(t, r.Run("setup", "gather_subset", "!python").Facts.Has("ansible_python"))
	require.Zero(t, parsed(hostSaying(), parsePython).Len(), "a host without Python")
}
