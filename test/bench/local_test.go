//go:build bench

package bench

import "testing"

const commandTask = "command: uname"

func BenchmarkOneLocalTask(b *testing.B) {
	r := newRig(b)
	args := []string{"-i", "localhost,", "-c", "local", r.playbook("one", 1, commandTask)}
	m := medians(11, func() cost { return r.kk(args...) }, func() cost { return r.ansible(args...) })
	report(b, map[string]float64{"kk-s": m[0].seconds, "ansible-s": m[1].seconds, "kk/ansible": m[0].seconds / m[1].seconds, "kk-MB": m[0].megabytes})
}

func BenchmarkManyLocalTasks(b *testing.B) {
	r := newRig(b)
	tasks := func(name string, n int) func() cost {
		playbook := r.playbook(name, n, "{command: uname, register: result#}")
		return func() cost { return r.kk("-i", "localhost,", "-c", "local", playbook) }
	}
	m := medians(5, tasks("one", 1), tasks("few", 200), tasks("many", 2000))
	perTask := func(i, n int) float64 { return 1000 * (m[i].seconds - m[0].seconds) / float64(n-1) }
	report(b, map[string]float64{
		"200-s": m[1].seconds, "2000-s": m[2].seconds, "2000/200": m[2].seconds / m[1].seconds,
		"200-ms/task": perTask(1, 200), "2000-ms/task": perTask(2, 2000),
	})
}
