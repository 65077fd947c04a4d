package main

import (
	"os"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"kk.dev/kk/internal/ui"
)

// withProgress shows a bar of bytes while work runs, if standard error is a terminal. Otherwise progress is nil.
func withProgress(label string, work func(progress func(done, total int64)) error) error {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return work(nil)
	}
	bars := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(30))
	bar := bars.AddBar(0, mpb.PrependDecorators(decor.Name(ui.SafeLine(label))), mpb.AppendDecorators(decor.CountersKibiByte("% .1f / % .1f")))
	defer bars.Wait()
	defer bar.Abort(true)
	return work(func(done, total int64) {
		bar.SetTotal(total, false)
		bar.SetCurrent(done)
	})
}
