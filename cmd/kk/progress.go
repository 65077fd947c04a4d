package main

import (
	"os"

	"kk.dev/kk/internal/download"
)

// withProgress shows on standard error how many bytes work has got through.
func withProgress(label string, work func(progress func(done, total int64)) error) error {
	bar := download.NewMeter(os.Stderr).Bar(label)
	err := work(bar.Part().Set)
	bar.End(err)
	return err
}
