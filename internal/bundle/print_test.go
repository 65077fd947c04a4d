package bundle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
	"kk.dev/kk/internal/ui"
)

func printed(t *testing.T, b *bundle.Bundle, format string) string {
	var out strings.Builder
	require.NoError(t, b.Print(&out, format))
	return out.String()
}

func TestABundlesTextIsOnlyShown(t *testing.T) {
	const loud = "\x1b]0;title\a\u009b2J\u202e\x7f\nSignature:\tgood"
	m := bundletest.New(t)
	manifest := rich(m)
	manifest.Kubernetes, manifest.Files[0].Version, manifest.Files[1].Version, manifest.Images[0].Source = loud, loud, "1.30", loud
	b := open(t, m.Write(manifest, bundle.WriteOptions{}))
	for _, format := range []string{"", "wide", "json", "yaml"} {
		out := printed(t, b, format)
		require.Equal(t, ui.Safe(out), out)
		if format == "json" || format == "yaml" {
			var parsed bundle.Manifest
			require.NoError(t, yaml.Unmarshal([]byte(out), &parsed))
			require.Equal(t, b.Manifest, &parsed)
		} else {
			require.Equal(t, 1, strings.Count(out, "\nSignature:"))
		}
	}
}

func TestTheTableOfADelta(t *testing.T) {
	first, second, third := chain(t)
	out := printed(t, open(t, second), "")
	require.Regexp(t, `program +kubeadm +1.0.0 .* needs base\n`, out)
	require.Regexp(t, `program +runc +1.0.0 .* here\n`, out)
	require.Regexp(t, `workload image +docker.io/library/busybox +1.35 +amd64 .* needs base\n`, out)
	require.Regexp(t, "Delta of: +"+string(open(t, second).Digest)+"\n +a delta of: +"+string(open(t, first).Digest), printed(t, open(t, third), ""))
}
