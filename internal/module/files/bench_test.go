package files

import (
	"fmt"
	"testing"

	"kk.dev/kk/internal/module/moduletest"
)

func BenchmarkSmallCopy(b *testing.B) {
	r, i := moduletest.New(b, Modules()...), 0
	b.Run("new", func(b *testing.B) {
		for ; b.Loop(); i++ {
			r.Run("copy", "content", "text", "dest", fmt.Sprint(i), "mode", "0644")
		}
	})
	b.Run("unchanged", func(b *testing.B) {
		for b.Loop() {
			r.Run("copy", "content", "text", "dest", "0", "mode", "0644")
		}
	})
}

func BenchmarkFolderOf1000Files(b *testing.B) {
	r := moduletest.New(b, Modules()...)
	for i := range 1000 {
		r.Write(fmt.Sprintf("src/%d/%d", i%20, i), "text")
	}
	for i := 0; b.Loop(); i++ {
		r.Run("copy", "src", "src", "dest", fmt.Sprint("dest", i))
	}
	b.ReportMetric(float64(r.Calls), "calls")
}
