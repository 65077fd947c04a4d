package module

import (
	"context"
	"io"
	"net"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
)

// Task is what a module may use during one invocation on one host.
//
// A resumed run invokes an unfinished module again, and its nth call to Host
// gets the answer that the nth call got before. So a module must be a function
// of its arguments and those answers. Anything else that steers it (the clock,
// randomness, the network, a download) goes through Journal.
type Task struct {
	Host    Host
	Journal Journal
	// Controller is the operator's side: the author's files and variables.
	Controller Controller
	// HostName is the inventory name of the host that the task is for.
	HostName string
	// Check forbids changes. Diff asks for Result.Diffs.
	Check, Diff bool
	// Private is true if the arguments hold a secret, or the task has no_log: keep them out of every argv.
	Private bool
	// Given holds the arguments before conversion, where null must be told from absent. Run sets it.
	Given *value.Map
}

// Host is the task's host, as the task's user and with the task's environment.
type Host interface {
	// Run makes a call. It fills in the call's ID and Timeout, and shows the
	// progress of its Input.
	Run(ctx context.Context, call host.Call) (host.Result, error)
	// Watch is Run for a user's own command, whose output is shown as it comes.
	Watch(ctx context.Context, call host.Call) (host.Result, error)
	// Download streams a file of the given size to w, showing progress.
	Download(ctx context.Context, path string, size int64, w io.Writer) error
	Dial(ctx context.Context, address string) (net.Conn, error)
	Reconnect(ctx context.Context) (boot string, err error)
	Boot(ctx context.Context) (string, error)
	// Local reports whether the host is the machine that kk runs on.
	Local() bool
}

// Journal keeps what a module cannot work out again. Values must be plain.
type Journal interface {
	// Remember returns what compute returned when this point was first reached.
	// compute may run again after a crash. It may use the Host, and its calls are
	// numbered apart from the others; but they too get their earlier answers, so the
	// nth must always be the same script. Errors are not remembered.
	Remember(ctx context.Context, compute func() (value.Value, error)) (value.Value, error)
	// Once is Remember for an act that must not be repeated. If a crash hid its
	// outcome, the error wraps host.ErrOutcomeUnknown.
	Once(ctx context.Context, act func() (value.Value, error)) (value.Value, error)
	// Sync makes everything that the run has done so far durable. Call it before
	// anything that can lose receipts, such as a reboot.
	Sync(ctx context.Context) error
}

// Controller is the operator's side of a task.
type Controller interface {
	// Files reads the author's files.
	Files() source.FS
	// Find resolves a name against the task's role and playbook, looking first in
	// their subfolder (such as "files"). Its error lists the places tried.
	Find(subfolder, name string) (string, error)
	// BaseDir is the playbook's folder, which relative destinations start from.
	BaseDir() string
	// RenderFile renders a template file with the task's variables, and extra above them.
	RenderFile(path string, options TemplateOptions, extra *value.Map) (string, error)
	// Var returns one of the task's variables as a plain value.
	Var(name string) (value.Value, bool, error)
	// Ask puts a question to the operator. ok is false if nobody is there.
	Ask(ctx context.Context, prompt string, echo bool) (answer string, ok bool, err error)
}

// TemplateOptions are Jinja's settings for one file. Empty delimiters mean the usual ones.
type TemplateOptions struct {
	TrimBlocks, LstripBlocks   bool
	NewlineSequence            string
	VariableStart, VariableEnd string
	BlockStart, BlockEnd       string
	CommentStart, CommentEnd   string
}

// Result is what a module did. A returned error is a failure too, with the error as Msg.
type Result struct {
	Changed, Failed, Skipped bool
	Msg                      string
	// Data holds the other keys that `register` sees, as plain values.
	Data *value.Map
	// Facts are gathered facts, under their top-level names (ansible_hostname, getent_passwd).
	Facts *value.Map
	Diffs []Diff
	// Show prints Data even without -v.
	Show bool
	// Warnings are shown to the operator.
	Warnings []string
}

// Diff is one change, for --diff.
type Diff struct {
	Path          string
	Before, After string
	// Note stands in for content that is binary or too large to show.
	Note string
}
