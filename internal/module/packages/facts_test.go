package packages

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/value"
)

func TestAddPackages(t *testing.T) {
	packages := value.NewMap()
	addPackages(packages, "apt", "gone\t1\tall\tmisc\tconfig-files\nlib\t1\tamd64\tlibs\tinstalled\n")
	addPackages(packages, "rpm", "lib\t2\t(none)\t3\t4\n")
	require.Equal(t, "{'lib': [{'name': 'lib', 'version': '1', 'arch': 'amd64', 'source': 'apt', 'category': 'libs'}, "+
		"{'name': 'lib', 'version': '2', 'arch': None, 'source': 'rpm', 'release': '3', 'epoch': 4}]}", value.Repr(packages))
}
