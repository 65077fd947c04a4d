// Package tool drives the programs that administer a host, and keeps users' values as data on the way.
package tool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// prelude makes output parsable, and finds the programs that an ordinary user's PATH lacks.
const prelude = "export LC_ALL=C LANGUAGE= PATH=\"$PATH:/usr/local/sbin:/usr/sbin:/sbin\"\n"

// NotFound is the shell's exit code for a program that the host lacks.
const NotFound = 127

// Has returns a probe that succeeds, and prints the path, if the host has the program.
func Has(program string) string { return "command -v " + host.Quote(program) }

// Words is a command line under construction.
type Words []string

// If adds words if the condition holds.
func (w *Words) If(condition bool, words ...string) {
	if condition {
		*w = append(*w, words...)
	}
}

// Line returns the quoted command line, followed by more words.
func (w Words) Line(more ...string) string { return remote.Argv(slices.Concat(w, more)...) }

// Output is what a script printed, and how it ended.
type Output struct {
	Code           int
	Stdout, Stderr string
}

// OK reports whether the script succeeded.
func (o Output) OK() bool { return o.Code == 0 }

// Text returns standard output without the space around it.
func (o Output) Text() string { return strings.TrimSpace(o.Stdout) }

// Err is nil if the script succeeded. Otherwise it says what could not be done, and why.
func (o Output) Err(what string) error {
	if o.OK() {
		return nil
	}
	reason := strings.TrimSpace(o.Stderr)
	if reason == "" {
		reason = o.Text()
	}
	if reason == "" {
		reason = "exit code " + strconv.Itoa(o.Code)
	}
	return fmt.Errorf("cannot %s: %s", what, reason)
}

// Failure is Err as a result that also carries rc, stdout and stderr.
func (o Output) Failure(what string) module.Result {
	return module.Result{
		Failed: true, Msg: o.Err(what).Error(),
		Data: remote.Output(o.Code, o.Stdout, o.Stderr),
	}
}

// Probe runs scripts that change nothing and print no NUL, in one round trip, each in its own subshell.
func Probe(ctx context.Context, task *module.Task, scripts ...string) ([]Output, error) {
	var all strings.Builder
	for _, script := range scripts {
		all.WriteString("(:\n" + script + "\n); printf '\\000%d\\000' $?; printf '\\000' >&2\n")
	}
	out, err := Run(ctx, task, all.String())
	if err != nil {
		return nil, err
	}
	stdout, stderr := strings.Split(out.Stdout, "\x00"), strings.Split(out.Stderr, "\x00")
	if len(stdout) != 2*len(scripts)+1 || len(stderr) != len(scripts)+1 {
		return nil, fmt.Errorf("the host's answer is cut short or is not text: %s", strings.Join(stderr, ""))
	}
	outputs := make([]Output, len(scripts))
	for i := range outputs {
		code, err := strconv.Atoi(stdout[2*i+1])
		if err != nil {
			return nil, fmt.Errorf("the host's answer is garbled: %w", err)
		}
		outputs[i] = Output{Code: code, Stdout: stdout[2*i], Stderr: stderr[i]}
	}
	return outputs, nil
}

// Run runs a script that does no harm if it runs twice.
func Run(ctx context.Context, task *module.Task, script string) (Output, error) {
	return finish(task.Host.Run(ctx, host.Call{Script: prelude + script, Repeatable: true}))
}

// Watch is Run for slow work, whose output the operator is shown as it comes.
func Watch(ctx context.Context, task *module.Task, script string) (Output, error) {
	return finish(task.Host.Watch(ctx, host.Call{Script: prelude + script, Repeatable: true}))
}

// Feed is Run with text in the private file $kk_input, which is how a secret avoids the process list.
func Feed(ctx context.Context, task *module.Task, script, text string) (Output, error) {
	input := remote.Text(text).Input("")
	return finish(task.Host.Run(ctx, host.Call{Script: prelude + script, Input: input, Repeatable: true}))
}

// Do is Run for a script that must succeed; what completes the sentence "cannot ...".
func Do(ctx context.Context, task *module.Task, what, script string) error {
	out, err := Run(ctx, task, script)
	if err != nil {
		return err
	}
	return out.Err(what)
}

func finish(result host.Result, err error) (Output, error) {
	return Output{Code: result.ExitCode, Stdout: string(result.Stdout), Stderr: string(result.Stderr)}, err
}

// All joins commands so that the first failure ends the script.
func All(commands ...string) string { return strings.Join(commands, " &&\n") }

// HostFault tells trouble with the host or the run from a failure of the task's own work.
func HostFault(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() != nil || errors.Is(err, host.ErrUnreachable) || errors.Is(err, host.ErrSuperseded) ||
		errors.Is(err, host.ErrOutcomeUnknown) || errors.Is(err, host.ErrTimeout)
}
