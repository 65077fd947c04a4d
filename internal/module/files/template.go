package files

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type templateArgs struct {
	Src             string `arg:"src" required:"true" doc:"The template, looked for in templates/."`
	TrimBlocks      bool   `arg:"trim_blocks" default:"true" doc:"Drop the newline after a block tag."`
	LstripBlocks    bool   `arg:"lstrip_blocks" doc:"Drop the spaces before a block tag."`
	NewlineSequence string `arg:"newline_sequence" doc:"What ends a line: \\n (the default), \\r or \\r\\n."`
	VariableStart   string `arg:"variable_start_string" doc:"What starts an expression, instead of two opening braces."`
	VariableEnd     string `arg:"variable_end_string" doc:"What ends an expression."`
	BlockStart      string `arg:"block_start_string" doc:"What starts a block tag."`
	BlockEnd        string `arg:"block_end_string" doc:"What ends a block tag."`
	CommentStart    string `arg:"comment_start_string" doc:"What starts a comment."`
	CommentEnd      string `arg:"comment_end_string" doc:"What ends a comment."`
	OutputEncoding  string `arg:"output_encoding" default:"utf-8" doc:"The encoding of the file that is written."`
	Destination
}

func runTemplate(ctx context.Context, t *module.Task, a *templateArgs) (module.Result, error) {
	newline := strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(a.NewlineSequence)
	if newline == "" {
		newline = "\n"
	}
	if newline != "\n" && newline != "\r" && newline != "\r\n" {
		return module.Result{}, fmt.Errorf(`newline_sequence is \n, \r or \r\n, not %q`, a.NewlineSequence)
	}
	encoding, err := findEncoding(a.OutputEncoding)
	if err != nil {
		return module.Result{}, err
	}
	src, err := t.Controller.Find("templates", a.Src)
	if err != nil {
		return module.Result{}, err
	}
	info, err := t.Controller.Files().Stat(src)
	if err != nil {
		return module.Result{}, err
	}
	if a.Mode == preserve {
		a.Mode = int64(permOf(info.Mode()))
	}
	machine, _ := os.Hostname()
	extra := value.NewMap("template_path", a.Src, "template_fullpath", src, "template_destpath", a.Dest, "template_host", machine,
		"template_mtime", info.ModTime().Format("2006-01-02 15:04:05.000000"))
	if _, defined, err := t.Controller.Var("ansible_managed"); !defined && err == nil {
		extra.Set("ansible_managed", "Ansible managed")
	}
	text, err := t.Controller.RenderFile(src, module.TemplateOptions{
		TrimBlocks: a.TrimBlocks, LstripBlocks: a.LstripBlocks, NewlineSequence: newline,
		VariableStart: a.VariableStart, VariableEnd: a.VariableEnd, BlockStart: a.BlockStart, BlockEnd: a.BlockEnd,
		CommentStart: a.CommentStart, CommentEnd: a.CommentEnd,
	}, extra)
	if err == nil {
		text, err = encoding.encode(text)
	}
	if err != nil {
		return module.Result{}, err
	}
	return a.put(ctx, t, src, filepath.Base(src), remote.Text(text))
}
