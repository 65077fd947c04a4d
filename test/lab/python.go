//go:build e2e || bench

package lab

import "os/exec"

// GivePython copies this machine's Debian Python to hosts, for Ansible to use.
func (l *Lab) GivePython(hosts ...int) {
	l.t.Helper()
	const pack = `cd / && python=$(readlink -f /usr/bin/python3) && tar c usr/bin/python3 ".$python" "usr/lib/${python##*/}"`
	for _, n := range hosts {
		tar, unpack := exec.Command("sh", "-c", pack), l.SSHCommand(n, "tar x -C / && python3 -c 'import json, zlib'")
		archive, err := tar.StdoutPipe()
		if unpack.Stdin = archive; err == nil {
			err = tar.Start()
		}
		if err == nil {
			_, err = output(unpack)
		}
		if err == nil {
			err = tar.Wait()
		}
		if err != nil {
			l.t.Fatalf("copying Python to %s: %v", l.Name(n), err)
		}
	}
}

// ExecOn returns the words to put before a command to run it in host n's own network, where
// every loopback address leads to that host's sshd.
func (l *Lab) ExecOn(n int) []string {
	return []string{"ip", "netns", "exec", l.name + "-" + l.Name(n)}
}
