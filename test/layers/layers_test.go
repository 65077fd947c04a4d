// Package layers holds the direction of imports between kk's packages.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A package imports only from its own layer and those before it. A name stands for all below it too, unless a longer one does.
var layers = []struct{ name, packages string }{
	{"names and small tools", "builtin pkg/apis pkg/const pkg/store blob clock compression event gitref imagename kindschema netrc suggest textfile timetable ui"},
	{"what authors write", "ansiblecfg inventory jinja kv manifest/shape pyregexp source value valuecodec vault yamlfile"},
	{"formats and rules", "addon backup bundle cluster/clusterspec cluster/expiry cluster/facts cluster/nodeconfig cluster/pki cluster/planner " +
		"cluster/pools cluster/preflight cluster/records download gather hostconfig kkimage kube lease origin registry release roll runinput"},
	{"running a playbook", "carry cloudconfig engine host journal lookup module playbook runstore"},
	{"what reconcilers do", "admission capture childrun cluster fleet install manifest metrics operation provider webhook"},
	{"the API and the Manager", "pkg/controllers pkg/proxy"},
	{"commands", "cmd clusters manual move objects operations runs support"},
}

// users lists the only packages that may import some others: nothing but a Pipeline touches a host.
var users = map[string]string{
	"pkg/store":   "pkg/proxy",
	"module/node": "module",
	"journal":     "engine runstore pkg/controllers/pipeline",
	"host/login":  "host carry engine cluster/tunnel cluster/workload clusters operations pkg/controllers",
}

func within(pkg, names string) (longest string) {
	for name := range strings.FieldsSeq(names) {
		if (pkg == name || strings.HasPrefix(pkg, name+"/")) && len(name) > len(longest) {
			longest = name
		}
	}
	return longest
}

func layerOf(t *testing.T, pkg string) (found int) {
	longest := ""
	for i, layer := range layers {
		if name := within(pkg, layer.packages); len(name) > len(longest) {
			found, longest = i, name
		}
	}
	require.NotEmpty(t, longest, "%s is in no layer", pkg)
	return found
}

func forTests(pkg string) bool {
	return strings.HasSuffix(pkg, "test") || within(pkg, "test yamlfile/recorded") != ""
}

func TestImportsGoOneWay(t *testing.T) {
	root := os.DirFS("../..")
	var checked [][2]string
	for _, top := range []string{"builtin", "cmd", "internal", "pkg"} {
		require.NoError(t, fs.WalkDir(root, top, func(name string, _ fs.DirEntry, err error) error {
			from := strings.TrimPrefix(path.Dir(name), "internal/")
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || forTests(from) {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				to, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "kk.dev/kk/")
				if to = strings.TrimPrefix(to, "internal/"); !own || slices.Contains(checked, [2]string{from, to}) {
					continue
				}
				checked = append(checked, [2]string{from, to})
				require.False(t, forTests(to), "%s imports %s, which is for tests", name, to)
				if low, high := layerOf(t, from), layerOf(t, to); high > low {
					t.Errorf("%s, of %q, imports %s, of %q", name, layers[low].name, to, layers[high].name)
				}
				if allowed, limited := users[to]; limited {
					assert.NotEmpty(t, within(from, allowed), "%s imports %s, which is only for %s", name, to, allowed)
				}
			}
			return nil
		}))
	}
	require.NotEmpty(t, checked)
}
