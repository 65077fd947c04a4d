package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
)

var podCodec = func() runtime.Codec {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	utilruntime.Must(example.AddToScheme(scheme))
	utilruntime.Must(examplev1.AddToScheme(scheme))
	return apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion)
}()

func TestMain(m *testing.M) {
	if role := os.Getenv(childRoleVariable); role != "" {
		runChild(role, os.Args[1])
	}
	os.Unsetenv(keyVariable)
	os.Exit(m.Run())
}

// open opens a store that is closed and checked when the test ends.
func open(t testing.TB, dir string, options Options) *Store {
	t.Helper()
	s, err := Open(dir, options)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, s.Close())
		checkFile(t, dir)
	})
	return s
}

// checkFile holds a closed store to bbolt's consistency check, and to ours.
func checkFile(t testing.TB, dir string) {
	t.Helper()
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, fileMode, &bolt.Options{ReadOnly: true, PreLoadFreelist: true})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		for err := range tx.Check() {
			t.Error(err)
		}
		return (&Store{path: path}).checkRecords(tx)
	}))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	pages, err := readPages(file, info.Size())
	require.NoError(t, err)
	require.NoError(t, pages.checkTree())
}

func storageAt(s *Store, prefix string) *resource {
	return s.Storage(Resource{Prefix: prefix, Codec: podCodec, New: func() runtime.Object { return &example.Pod{} }}).(*resource)
}

func pods(s *Store) *resource { return storageAt(s, "/pods") }

// pod returns an object that takes a little over size bytes.
func pod(name string, size int) *example.Pod {
	return &example.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"filler": strings.Repeat("x", size)}}}
}

func put(t testing.TB, r *resource, object *example.Pod) *example.Pod {
	t.Helper()
	stored := &example.Pod{}
	replace := storage.SimpleUpdate(func(runtime.Object) (runtime.Object, error) { return object, nil })
	require.NoError(t, r.GuaranteedUpdate(t.Context(), r.Prefix+object.Name, stored, true, nil, replace, nil))
	return stored
}

func remove(t testing.TB, r *resource, name string) {
	t.Helper()
	require.NoError(t, r.Delete(t.Context(), r.Prefix+name, &example.Pod{}, nil, storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{}))
}

func everything(resourceVersion string) storage.ListOptions {
	return storage.ListOptions{ResourceVersion: resourceVersion, Predicate: storage.Everything, Recursive: true}
}

func list(t testing.TB, r *resource) *example.PodList {
	t.Helper()
	found := &example.PodList{}
	require.NoError(t, r.GetList(t.Context(), r.Prefix, everything(""), found))
	return found
}

func readFile(t testing.TB, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return data
}

func writeFile(t testing.TB, dir, name string, data []byte) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, fileMode))
}
