// Package clock waits.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, or returns ctx's error as soon as it ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
