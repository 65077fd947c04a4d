//go:build bench

package bench

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func (r *rig) commands(hosts, n int) (kk, floor func() cost, args []string) {
	args = []string{"-i", r.inventory(hosts), "-f", fmt.Sprint(hosts), r.playbook(fmt.Sprint("commands-", n), n, commandTask)}
	return func() cost { return r.kk(args...) },
		func() cost { return r.floor(hosts, func(int) string { return strings.Repeat("uname\n", n) }) }, args
}

func BenchmarkCommands10x50(b *testing.B) {
	r := newSSHRig(b)
	kk, floor, args := r.commands(10, 50)
	m := medians(9, kk, floor)
	r.lab.GivePython(1)
	ansible := r.ansible(args...)
	report(b, map[string]float64{
		"kk-s": m[0].seconds, "floor-s": m[1].seconds, "kk/floor": m[0].seconds / m[1].seconds,
		"ansible-s": ansible.seconds, "ansible/kk": ansible.seconds / m[0].seconds,
	})
}

func BenchmarkTemplates10x20(b *testing.B) {
	const hosts, files = 10, 20
	r := newSSHRig(b)
	body := strings.Repeat("setting = value\n", 40)
	r.write("templates/templates/file.j2", "host = {{ inventory_hostname }}\n"+body)
	args := []string{"-i", r.inventory(hosts), "-f", fmt.Sprint(hosts),
		r.playbook("templates", files, `template: {src: file.j2, dest: "/srv/{{ inventory_hostname }}-#"}`)}
	fresh := func(run func() cost) func() cost {
		return func() cost { r.lab.SSH(1, "rm -f /srv/*"); return run() }
	}
	kk := func() cost { return r.kk(args...) }
	floor := func() cost {
		return r.floor(hosts, func(host int) (script string) {
			for i := range files {
				script += fmt.Sprintf("cat >/srv/h%d-%d <<'END'\nhost = h%d\n%sEND\n", host, i, host, body)
			}
			return script
		})
	}
	m := medians(9, fresh(floor), fresh(kk), kk)
	if strings.Count(m[1].output, "changed=20 ") != hosts || strings.Count(m[2].output, "changed=0 ") != hosts {
		b.Fatalf("the first run must change every file, and the second none:\n%s\n%s", m[1].output, m[2].output)
	}
	r.lab.GivePython(1)
	ansible := func() cost { return r.ansible(args...) }
	report(b, map[string]float64{
		"floor-s": m[0].seconds, "first-s": m[1].seconds, "unchanged-s": m[2].seconds,
		"first/floor": m[1].seconds / m[0].seconds, "unchanged/floor": m[2].seconds / m[0].seconds,
		"ansible-first-s": fresh(ansible)().seconds, "ansible-unchanged-s": ansible().seconds,
	})
}

func BenchmarkCommands100x10(b *testing.B) {
	kk, floor, _ := newSSHRig(b).commands(100, 10)
	m := medians(5, kk, floor)
	report(b, map[string]float64{"kk-s": m[0].seconds, "floor-s": m[1].seconds, "kk/floor": m[0].seconds / m[1].seconds, "kk-MB": m[0].megabytes})
}

func BenchmarkCommands1000x10(b *testing.B) {
	r, figures := newSSHRig(b), map[string]float64{}
	for _, hosts := range []int{250, 500, 1000} {
		kk, _, _ := r.commands(hosts, 10)
		c := kk()
		figures[fmt.Sprint(hosts, "-s")], figures[fmt.Sprint(hosts, "-MB")] = c.seconds, c.megabytes
	}
	report(b, figures)
}

func BenchmarkSkipped100x1000(b *testing.B) {
	r := newSSHRig(b)
	commands, _, _ := r.commands(10, 50)
	args := []string{"-i", r.inventory(100), r.playbook("skipped", 1000, "{command: uname, when: \"inventory_hostname == 'nobody#'\"}")}
	packets := func() (n float64) {
		_, _ = fmt.Sscan(r.measure(r.command("cat", "/sys/class/net/lo/statistics/tx_packets")).output, &n)
		return n
	}
	m := medians(5, func() cost { return r.kk(args...) }, commands)
	before := packets()
	r.kk(args...)
	report(b, map[string]float64{
		"skipped-s": m[0].seconds, "commands-s": m[1].seconds, "skipped/commands": m[0].seconds / m[1].seconds, "packets": packets() - before,
	})
}

func BenchmarkCopy1GB(b *testing.B) {
	r := newSSHRig(b)
	copyOf := func(name string, size int64) (path string, kk func() cost) {
		path = r.write(name+"/files/data", "")
		file, err := os.Create(path)
		if err == nil {
			_, err = io.CopyN(file, rand.Reader, size)
		}
		if err != nil || file.Close() != nil {
			b.Fatal(err)
		}
		args := []string{"-i", r.inventory(1), r.playbook(name, 1, "copy: {src: data, dest: /srv/data}")}
		return path, func() cost { r.lab.SSH(1, "rm -f /srv/data; sync"); return r.kk(args...) }
	}
	path, large := copyOf("large", 1<<30)
	_, small := copyOf("small", 64<<20)
	cat := func() cost {
		r.lab.SSH(1, "rm -f /srv/data; sync")
		file, err := os.Open(path)
		if err != nil {
			b.Fatal(err)
		}
		defer file.Close()
		cmd := r.ssh(0, "cat >/srv/data")
		cmd.Stdin = file
		return r.measure(cmd)
	}
	m := medians(3, large, small, cat, func() cost { return r.measure(r.command("sha1sum", path)) })
	report(b, map[string]float64{
		"kk-s": m[0].seconds, "cat-s": m[2].seconds, "checksum-s": m[3].seconds, "kk/floor": m[0].seconds / (m[2].seconds + m[3].seconds),
		"1GB-MB": m[0].megabytes, "64MB-MB": m[1].megabytes,
	})
}
