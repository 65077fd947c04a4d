package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"kk.dev/kk/internal/blob"
)

// Verify reads all that the Manifest lists from a store. It removes every damaged blob, so that one more run
// can fetch them all. progress may be nil.
func (m *Manifest) Verify(ctx context.Context, store blob.Store, progress func(done, total int64)) error {
	text, err := m.encode()
	if err != nil {
		return err
	}
	l, err := layoutOf(m, text, store.Read)
	if err != nil {
		return err
	}
	// The documents were either read just now, or made up for the archive.
	items := slices.DeleteFunc(l.items, func(it *item) bool { return it.text != nil })
	lost, err := readAll(ctx, items, progress, func(it *item, progress io.Writer) error { return store.CopyTo(progress, it.Digest) })
	if err != nil || len(lost) == 0 {
		return err
	}
	return fmt.Errorf("the copies of these in %s were damaged, and are now removed:%s\n"+
		"  Run the same command again to fetch them; with no network, give it --bundle", store.Dir, listOwners(lost))
}

// readAll reads several items at a time. It returns those that a store lacked, or had damaged.
func readAll(ctx context.Context, items []*item, report func(done, total int64), read func(*item, io.Writer) error) (lost []*item, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0)+1, 8))
	progress := &meter{ctx: ctx, report: report}
	for _, it := range items {
		progress.total += it.Size
	}
	var mu sync.Mutex
	// The largest go first, so that none is left to run alone at the end.
	for _, it := range slices.SortedStableFunc(slices.Values(items), func(x, y *item) int { return cmp.Compare(y.Size, x.Size) }) {
		group.Go(func() error {
			if err := read(it, progress); !errors.Is(err, blob.ErrMissing) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			lost = append(lost, it)
			return nil
		})
	}
	err := group.Wait()
	return lost, err
}

// listOwners names the files and images that need the items, each after a line break.
func listOwners(items []*item) string {
	var names []string
	for _, it := range items {
		names = append(names, "\n    "+it.of)
	}
	slices.Sort(names)
	const shown = 8
	if names = slices.Compact(names); len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("\n    and %d more", len(names)-shown))
	}
	return strings.Join(names, "")
}
