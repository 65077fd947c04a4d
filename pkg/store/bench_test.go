package store

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func BenchmarkCreate(b *testing.B) {
	for name, parallelism := range map[string]int{"alone": 0, "together": 32} {
		b.Run(name, func(b *testing.B) {
			r := pods(open(b, b.TempDir(), Options{}))
			var n atomic.Int64
			writeWhile := func(more func() bool) {
				for more() {
					assert.NoError(b, r.Create(b.Context(), fmt.Sprint("/pods/", n.Add(1)), pod("p", 500), nil, 0))
				}
			}
			if parallelism == 0 {
				writeWhile(b.Loop)
				return
			}
			b.SetParallelism(parallelism)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) { writeWhile(pb.Next) })
		})
	}
}

func BenchmarkOpen200MB(b *testing.B) {
	dir := b.TempDir()
	s := open(b, dir, Options{})
	for i := range 1000 {
		put(b, pods(s), pod(fmt.Sprint("p", i), 200_000))
	}
	require.NoError(b, s.Close())
	for _, after := range []string{"close", "crash"} {
		b.Run("after "+after, func(b *testing.B) {
			for b.Loop() {
				if after == "crash" {
					unseal(s.path)
				}
				reopened, err := Open(dir, Options{})
				require.NoError(b, err)
				require.NoError(b, reopened.Close())
			}
		})
	}
}
