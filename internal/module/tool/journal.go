package tool

import (
	"context"
	"errors"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Keeper is Journal.Remember or Journal.Once.
type Keeper func(context.Context, func() (value.Value, error)) (value.Value, error)

// Keep journals the outcome of work that the clock or the network steers. It keeps no facts, diffs or warnings.
func Keep(ctx context.Context, keep Keeper, work func() (module.Result, error)) (module.Result, error) {
	kept, err := keep(ctx, func() (value.Value, error) {
		result, err := work()
		return value.NewMap("changed", result.Changed, "failed", result.Failed, "msg", result.Msg, "data", result.Data.Clone()), err
	})
	if err != nil {
		return module.Result{}, err
	}
	fields, _ := kept.(*value.Map)
	data, ok := fields.At("data").(*value.Map)
	if !ok {
		return module.Result{}, errors.New("the journal holds something else than this task's result")
	}
	return module.Result{
		Changed: fields.At("changed") == true, Failed: fields.At("failed") == true,
		Msg: value.String(fields.At("msg")), Data: data.Clone(),
	}, nil
}
