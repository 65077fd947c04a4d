package builtin

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"sigs.k8s.io/yaml"
)

// The embedded API trusts its CRDs, so only this or a cluster would notice a rule that costs too much.
func TestAClusterWouldAcceptTheCRDs(t *testing.T) {
	paths, err := fs.Glob(CRDs, "crds/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := CRDs.ReadFile(path)
		require.NoError(t, err)
		var (
			written apiextensionsv1.CustomResourceDefinition
			crd     apiextensions.CustomResourceDefinition
		)
		require.NoError(t, yaml.UnmarshalStrict(text, &written))
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&written)
		require.NoError(t, apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&written, &crd, nil))
		require.Empty(t, validation.ValidateCustomResourceDefinition(t.Context(), &crd), path)
	}
}
