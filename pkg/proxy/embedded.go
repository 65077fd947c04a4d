package proxy

import (
	"context"
	"errors"
)

func connectEmbedded(context.Context, Options) (*Connection, error) {
	return nil, errors.New("the embedded API is not in this build")
}
