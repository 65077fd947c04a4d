//go:build e2e || bench

package lab

import "path/filepath"

// Path returns the path of something that `lab build` made.
func (l *Lab) Path(name string) string { return filepath.Join(filepath.Dir(l.Key), name) }

// File returns the path of one of the lab's own files, such as cluster.yaml.
func (l *Lab) File(name string) string { return filepath.Join(filepath.Dir(l.script), name) }

// Sources returns the flags with which kk takes a Kubernetes release from the lab's mirror and images.
func (l *Lab) Sources(version string) []string {
	return []string{
		"--file-mirror", "file://" + l.Path("mirror"),
		"--image-archive", l.Path("images/kubernetes-v" + version + ".tar"), "--image-archive", l.Path("images/extras.tar"),
	}
}

// Baseline wipes the hosts, makes a cluster on them with ssh and stock kubeadm, and returns the times that it printed.
func (l *Lab) Baseline(args ...string) string {
	l.t.Helper()
	times, err := output(l.command(l.File("baseline"), args...))
	if err != nil {
		l.t.Fatal(err)
	}
	return times
}
