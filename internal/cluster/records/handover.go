package records

import (
	"errors"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// ErrOwnCluster refuses to erase the cluster that holds the object, as that would stop half-way.
var ErrOwnCluster = errors.New("a cluster cannot delete itself; bring it to your machine with `kk move --back`, and delete it there")

// NewManagerName returns a name for the manager of a cluster that is looked after from inside a cluster.
func NewManagerName() string { return "manager-" + rand.String(8) }

// SetManager is the opposite of Manager.
func SetManager(cluster *v1alpha1.KKCluster, name string, term int32) {
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, consts.ManagerAnnotation, name)
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, consts.TermAnnotation, strconv.Itoa(int(term)))
}

// CheckPause refuses a cluster that is paused.
func CheckPause(cluster *v1alpha1.KKCluster) error {
	if _, paused := cluster.Annotations[consts.PausedAnnotation]; paused {
		return fmt.Errorf("the cluster %s is paused; run `kk move` again if one was cut off, or else remove its annotation %s", cluster.Name, consts.PausedAnnotation)
	}
	return nil
}
