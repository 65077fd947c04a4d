package runstore

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/journal"
)

// Journal returns the store of the run's journal.
func (r Run) Journal() journal.Store { return journalStore{r} }

type journalStore struct{ Run }

func (s journalStore) Load(ctx context.Context) ([][]byte, error) {
	var pieces [][]byte
	for {
		piece, err := s.getSecret(ctx, partJournal, len(pieces))
		if apierrors.IsNotFound(err) {
			return pieces, nil
		}
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece)
	}
}

func (s journalStore) Append(ctx context.Context, index int, piece []byte) error {
	err := putSecret(ctx, s.client, s.pieceMeta(partJournal, index), piece)
	if errors.Is(err, errTaken) {
		return host.ErrSuperseded
	}
	return err
}
