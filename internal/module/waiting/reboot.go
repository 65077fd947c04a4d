package waiting

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var rebootSpec = module.Spec{
	Name: "reboot", Check: true,
	Summary: "Reboot the host, and wait until it is back.",
	Notes: "A resumed run never reboots a second time: it compares the host's boot with the one that it journalled. " +
		"The machine that kk runs on is refused. Run against systemd on Debian 12 hosts in Linux namespaces, whose kernel does not restart.",
	Example: `- reboot:
    reboot_timeout: 300`,
}

type rebootArgs struct {
	PreDelay        int      `arg:"pre_reboot_delay" doc:"Seconds before the reboot, rounded down to minutes for shutdown."`
	PostDelay       int      `arg:"post_reboot_delay" doc:"Seconds to wait before looking for the host."`
	Timeout         int      `arg:"reboot_timeout" default:"600" doc:"Seconds for the host to come back, and as many again for test_command to succeed."`
	ConnectTimeout  int      `arg:"connect_timeout" doc:"Seconds that one attempt to connect may take."`
	TestCommand     string   `arg:"test_command" default:"whoami" doc:"A shell command that succeeds once the host is ready."`
	Msg             string   `arg:"msg" default:"Reboot initiated by kk" doc:"What logged-in users are told."`
	SearchPaths     []string `arg:"search_paths" default:"/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin" doc:"Where to look first for the program that reboots."`
	BootTimeCommand string   `arg:"boot_time_command" doc:"A shell command whose output differs from boot to boot, in place of kk's own test."`
	RebootCommand   string   `arg:"reboot_command" doc:"A shell command to use in place of shutdown; msg and pre_reboot_delay then do not apply."`
}

// rebooter does all of its work inside the journal's steps, because the reboot may take the host's receipts with it.
// Each step makes only one kind of call, so that a step which runs again never gets another call's answer.
type rebooter struct {
	*rebootArgs
	task *module.Task
	// boot is kk's id of the boot that is to end, and identity the task's.
	boot, identity string
	// resumed is true if an earlier executor may have asked for the reboot.
	resumed bool
}

var errRebootsItself = errors.New("this would reboot the machine that kk runs on; reach the host over SSH instead")

func runReboot(ctx context.Context, task *module.Task, a *rebootArgs) (module.Result, error) {
	if task.Host.Local() {
		return module.Result{}, errRebootsItself
	}
	if task.Check {
		return module.Result{Changed: true, Data: value.NewMap("rebooted", true, "elapsed", 0)}, nil
	}
	r := &rebooter{rebootArgs: a, task: task}
	if err := r.noteBoot(ctx); err != nil {
		return module.Result{}, err
	}
	start, err := began(ctx, task)
	if err == nil {
		err = task.Journal.Sync(ctx)
	}
	if err == nil {
		err = r.run(ctx)
	}
	return module.Result{Changed: true, Data: value.NewMap("rebooted", true, "elapsed", remote.Elapsed(start))}, err
}

func (r *rebooter) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.request, r.awaitNewBoot, r.awaitReady} {
		if _, err := r.task.Journal.Remember(ctx, func() (value.Value, error) { return nil, step(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *rebooter) noteBoot(ctx context.Context) error {
	r.resumed = true
	noted, err := r.task.Journal.Remember(ctx, func() (value.Value, error) {
		r.resumed = false
		boot, err := r.task.Host.Boot(ctx)
		if err != nil {
			return nil, err
		}
		identity, err := r.identify(ctx, boot)
		return value.NewMap("boot", boot, "identity", identity), err
	})
	fields, _ := noted.(*value.Map)
	r.boot, r.identity = value.String(fields.At("boot")), value.String(fields.At("identity"))
	return err
}

// request asks for the reboot, unless it has happened.
func (r *rebooter) request(ctx context.Context) error {
	if r.resumed {
		var boot string
		err := r.await(ctx, "the host to answer", func() (err error) {
			boot, err = reconnect(ctx, r.task, r.ConnectTimeout)
			return err
		})
		if err != nil || boot != r.boot {
			return err
		}
	}
	return r.trigger(ctx)
}

func (r *rebooter) awaitNewBoot(ctx context.Context) error {
	if err := clock.Sleep(ctx, seconds(r.PostDelay)); err != nil {
		return err
	}
	return r.await(ctx, "the host to reboot", func() error {
		identity, err := r.look(ctx)
		if err == nil && identity == r.identity {
			return errors.New("it is still in the same boot")
		}
		return err
	})
}

func (r *rebooter) awaitReady(ctx context.Context) error {
	return r.await(ctx, "test_command to succeed", func() error { return tool.Do(ctx, r.task, "run "+r.TestCommand, r.TestCommand) })
}

// await repeats an attempt until it succeeds, and reports its last error if time runs out.
func (r *rebooter) await(ctx context.Context, what string, attempt func() error) error {
	var last error
	err := poll(ctx, time.Now().Add(seconds(r.Timeout+max(r.PreDelay, 0))), time.Second, func() (bool, error) {
		last = attempt()
		return last == nil, hopeless(ctx, last)
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("timed out after %d seconds waiting for %s: %s", r.Timeout, what, last.Error())
	}
	return err
}

func (r *rebooter) look(ctx context.Context) (string, error) {
	boot, err := reconnect(ctx, r.task, r.ConnectTimeout)
	if err != nil {
		return "", err
	}
	return r.identify(ctx, boot)
}

// identify returns what tells this boot from the next.
func (r *rebooter) identify(ctx context.Context, boot string) (string, error) {
	if r.BootTimeCommand == "" {
		return boot, nil
	}
	out, err := tool.Run(ctx, r.task, r.BootTimeCommand)
	if err != nil {
		return "", err
	}
	return out.Text(), out.Err("run boot_time_command")
}

// trigger asks for the reboot. The call is not repeatable, so it is never sent again to a later boot.
func (r *rebooter) trigger(ctx context.Context) error {
	// The answer is often lost with the host, and await is better at waiting for that than the connection is.
	const patience, firstSignalCode = 15 * time.Second, 129
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := r.task.Host.Run(limited, host.Call{Script: r.script()})
	switch {
	case errors.Is(err, host.ErrUnreachable), errors.Is(err, host.ErrOutcomeUnknown), limited.Err() != nil:
		return ctx.Err()
	case err != nil, result.ExitCode >= firstSignalCode:
		return err
	}
	return tool.Output{Code: result.ExitCode, Stdout: string(result.Stdout), Stderr: string(result.Stderr)}.Err("reboot")
}

func (r *rebooter) script() string {
	path := "PATH=" + host.Quote(strings.Join(r.SearchPaths, ":")) + `:"$PATH"` + "\n"
	if r.RebootCommand != "" {
		return path + r.RebootCommand
	}
	minutes := max(r.PreDelay, 0) / 60
	// BusyBox has reboot and no shutdown.
	return path + fmt.Sprintf("if command -v shutdown >/dev/null; then %s; else sleep %d; reboot; fi",
		remote.Argv("shutdown", "-r", "--", "+"+strconv.Itoa(minutes), r.Msg), minutes*60)
}
