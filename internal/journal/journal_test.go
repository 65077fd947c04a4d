package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/host"
)

type pieces [][]byte

func (p *pieces) Load(context.Context) ([][]byte, error) { return slices.Clone(*p), nil }

func (p *pieces) Append(_ context.Context, index int, piece []byte) error {
	if len(piece) > MaxPiece {
		return errors.New("too large")
	}
	if index != len(*p) {
		return host.ErrSuperseded
	}
	*p = append(*p, piece)
	return nil
}

func open(t *testing.T, store Store, epoch int64) *Journal {
	t.Helper()
	j, err := Open(t.Context(), store, epoch)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func TestWhatSurvivesACrashIsAPrefix(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	var store pieces
	j := open(t, &store, 1)
	var records [][]byte
	for i, size := range []int{0, 10, 3 * MaxPiece / 2, 100, compressFrom, MaxPiece, 1} {
		records = append(records, make([]byte, size))
		_, _ = source.Read(records[i])
		if j.Put(fmt.Sprint(i), records[i]); i%2 == 0 {
			if err := j.Sync(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	for n := len(store); n > 0; n-- {
		crashed := slices.Clone(store[:n])
		next := open(t, &crashed, 2)
		next.Put("next", nil)
		if err := next.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		last, lost := open(t, &crashed, 3), false
		for i, want := range records {
			got, ok := last.Get(fmt.Sprint(i))
			if ok && (lost || !bytes.Equal(got, want)) || !ok && n == len(store) {
				t.Errorf("of %d pieces, record %d is wrong", n, i)
			}
			lost = lost || !ok
		}
		if _, ok := last.Get("next"); !ok || len(last.Turns()) != 2 {
			t.Errorf("of %d pieces, the second turn is missing", n)
		}
	}
}

func TestGuardWritesOnlyForGuardedRecords(t *testing.T) {
	var store pieces
	j := open(t, &store, 1)
	j.Put("plain", nil)
	if err := j.Guard(t.Context()); err != nil || len(store) != 1 {
		t.Fatalf("%d pieces, %v", len(store), err)
	}
	j.PutGuarded("guarded", nil)
	if err := j.Guard(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, ok := open(t, &store, 2).Get("plain"); !ok {
		t.Error("a record before the guarded one is not durable")
	}
}

func TestANewerExecutorShutsOutOlderOnes(t *testing.T) {
	var store pieces
	old := open(t, &store, 1)
	open(t, &store, 3)
	old.Put("late", nil)
	_, late := Open(t.Context(), &store, 2)
	for _, err := range []error{old.Sync(t.Context()), old.Guard(t.Context()), late} {
		if !errors.Is(err, host.ErrSuperseded) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDamagedAndNewerPiecesAreRefused(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"piece 0: it is damaged": func(piece []byte) []byte { piece[5]++; return piece },
		"it is damaged":          func(piece []byte) []byte { return piece[:3] },
		"use a newer kk":         func(piece []byte) []byte { piece[0]++; return piece },
	} {
		var store pieces
		open(t, &store, 1)
		store[0] = damage(store[0])
		if _, err := Open(t.Context(), &store, 2); err == nil || !strings.Contains(err.Error(), want) || len(store) != 1 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
