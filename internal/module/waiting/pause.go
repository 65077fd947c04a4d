package waiting

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

var pauseSpec = module.Spec{
	Name: "pause", Check: true,
	Summary: "Wait for some time, or for the operator's answer.",
	Notes: "It touches no host. A resumed run waits only for what is left of the time. " +
		"With nobody to ask, a prompt warns and gives an empty `user_input`. Ctrl-C stops the run; it does not cut the pause short.",
	Example: `- pause:
    seconds: 10
- pause:
    prompt: Which version?
  register: answer`,
}

type pauseArgs struct {
	Minutes *float64 `arg:"minutes" doc:"How long to wait, in whole minutes."`
	Seconds *float64 `arg:"seconds" doc:"How long to wait, in whole seconds; at least 1."`
	Prompt  string   `arg:"prompt" doc:"The question, if no time is given."`
	Echo    bool     `arg:"echo" default:"true" doc:"Show the answer as it is typed."`
}

func runPause(ctx context.Context, task *module.Task, a *pauseArgs) (module.Result, error) {
	if a.Minutes != nil && a.Seconds != nil {
		return module.Result{}, errors.New(`give "minutes" or "seconds", not both`)
	}
	start, err := began(ctx, task)
	if err != nil {
		return module.Result{}, err
	}
	var result module.Result
	var answer value.Value = ""
	unit, unitName, length := time.Minute, "minutes", a.Minutes
	if a.Seconds != nil {
		unit, unitName, length = time.Second, "seconds", a.Seconds
	}
	if length != nil {
		err = clock.Sleep(ctx, time.Until(start.Add(max(time.Duration(*length)*unit, time.Second))))
	} else if answer, err = ask(ctx, task, a); answer == nil {
		answer, result.Warnings = "", []string{"nobody is there to answer the prompt, so the run goes on"}
	}
	if err != nil {
		return module.Result{}, err
	}
	stop, err := began(ctx, task)
	const layout = "2006-01-02 15:04:05.000000"
	took := stop.Sub(start)
	result.Data = value.NewMap(
		"start", start.Format(layout), "stop", stop.Format(layout), "delta", int(took/time.Second),
		"stdout", fmt.Sprintf("Paused for %s %s", value.String(math.Round(100*float64(took)/float64(unit))/100), unitName),
		"stderr", "", "rc", 0, "echo", a.Echo, "user_input", answer)
	return result, err
}

// ask returns nil if nobody is there.
func ask(ctx context.Context, task *module.Task, a *pauseArgs) (value.Value, error) {
	prompt := a.Prompt
	if prompt == "" {
		prompt = "Press Enter to continue"
	}
	return task.Journal.Remember(ctx, func() (value.Value, error) {
		answer, ok, err := task.Controller.Ask(ctx, prompt, a.Echo)
		if !ok {
			return nil, err
		}
		return answer, err
	})
}
