//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"kk.dev/kk/pkg/proxy"
)

func TestAPIOnAFullDisk(t *testing.T) {
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=2m"); err != nil {
		t.Fatalf("mounting a small disk: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	connect := func() (*proxy.Connection, corev1client.ConfigMapInterface) {
		c, err := proxy.Connect(t.Context(), proxy.Options{Home: filepath.Join(disk, "kk")})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		return c, corev1client.NewForConfigOrDie(c.Config).ConfigMaps(c.Namespace)
	}
	create := func(client corev1client.ConfigMapInterface) error {
		_, err := client.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}, Data: map[string]string{"k": strings.Repeat("x", 200<<10)},
		}, metav1.CreateOptions{})
		return err
	}
	holder, direct := connect()
	_, overSocket := connect()
	if err := create(direct); err != nil {
		t.Fatal(err)
	}
	filler := filepath.Join(disk, "filler")
	if os.WriteFile(filler, make([]byte, 4<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	for _, client := range []corev1client.ConfigMapInterface{direct, overSocket} {
		if err := create(client); !strings.Contains(fmt.Sprint(err), "is full") || !strings.Contains(err.Error(), disk) {
			t.Errorf("got %v", err)
		}
	}
	if err := holder.Close(); err != nil {
		t.Fatal(err)
	}
	if list, err := overSocket.List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 1 {
		t.Fatalf("after taking over on a full disk: %v", err)
	}
	os.Remove(filler)
	if err := create(overSocket); err != nil {
		t.Errorf("with room again: %v", err)
	}
}
