//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"kk.dev/kk/test/lab"
)

// Each round is the baseline and then kk, on wiped hosts. kk starts with no state, so it checks and copies the whole bundle.
func BenchmarkCluster(b *testing.B) {
	r := newRig(b)
	r.lab = lab.Start(b, 3)
	r.prefix = r.lab.Exec()
	kk := func(args ...string) cost {
		return r.measure(r.command(append([]string{os.Getenv("KK")}, append(args, "-f", r.lab.File("cluster.yaml"))...)...))
	}
	kk(append([]string{"bundle", "create", "-o", "lab.tar"}, r.lab.Sources("1.33.4")...)...)
	apply := func() cost { return kk("apply", "--bundle", "lab.tar", "--private-key", r.lab.Key, "--yes") }
	baseline := func() cost {
		times := r.lab.Baseline("1", "2")
		b.Log(times)
		seconds, _ := strconv.ParseFloat(regexp.MustCompile(`total: (\d+) s`).FindStringSubmatch(times)[1], 64)
		return cost{seconds: seconds}
	}
	create := func() cost {
		r.lab.Wipe(1, 2, 3)
		r.lab.Up(1, 2, 3)
		for _, state := range []string{"kk", ".ssh"} {
			if err := os.RemoveAll(filepath.Join(r.home, state)); err != nil {
				b.Fatal(err)
			}
		}
		c := apply()
		b.Log(c.output)
		return c
	}
	m := coldMedians(3, baseline, create, apply)
	report(b, map[string]float64{
		"baseline-s": m[0].seconds, "create-s": m[1].seconds, "create/baseline": m[1].seconds / m[0].seconds, "create-MB": m[1].megabytes,
		"unchanged-s": m[2].seconds, "unchanged/create": m[2].seconds / m[1].seconds,
	})
}
