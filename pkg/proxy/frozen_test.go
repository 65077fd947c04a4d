package proxy

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func freeze(t *testing.T, c child) {
	t.Helper()
	must(t, c.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(c.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
}

func TestAFrozenHolderIsNamed(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir(), probeInterval: 200 * time.Millisecond}
	holder := startChild(t, options.Home)
	c := connect(t, options)
	changes, err := configMaps(c).Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	freeze(t, holder)

	advice := fmt.Sprintf("kill -CONT %d", holder.Process.Pid)
	if _, err := Connect(t.Context(), options); !errors.Is(err, errNoAnswer) || !strings.Contains(err.Error(), advice) {
		t.Errorf("Connect: %v", err)
	}
	if err := configMaps(c).Delete(t.Context(), "a", metav1.DeleteOptions{}); !strings.Contains(fmt.Sprint(err), "may yet take effect") {
		t.Errorf("Delete: %v", err)
	}
	if event := <-changes.ResultChan(); !strings.Contains(fmt.Sprint(event.Object), advice) {
		t.Errorf("the watch gave %+v", event)
	}
	holder.kill()
	create(t, c, "after")
}

func TestRequestsWaitForAHolderThatThaws(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	holder := startChild(t, home)
	told := make(chan string, 100)
	c := connect(t, Options{Home: home, probeInterval: 500 * time.Millisecond, Notify: func(message string) {
		told <- message
		_ = holder.Process.Signal(syscall.SIGCONT)
	}})
	freeze(t, holder)
	create(t, c, "a")
	if message := <-told; !strings.Contains(message, fmt.Sprintf("kk process %d holds the store", holder.Process.Pid)) {
		t.Errorf("told %q", message)
	}
}
