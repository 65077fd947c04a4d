package waiting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/value"
)

var waitForSpec = module.Spec{
	Name:    "wait_for",
	Summary: "Wait for a port, a file or text in either, as seen from the host.",
	Notes: "With neither `port` nor `path` it sleeps for `timeout`. A port is tried through the SSH connection; where sshd forbids forwarding, " +
		"with the host's bash, nc or curl, and then without `search_regex`. Only a file's last 16 MiB are searched. " +
		"Returns `elapsed`, `match_groups` and `match_groupdict`. Run on Debian 12, with forwarding and with bash; not with nc or curl.",
	Example: `- wait_for:
    port: 6443
    timeout: 120`,
}

type waitForArgs struct {
	Host           string   `arg:"host" default:"127.0.0.1" doc:"The name or address to connect to."`
	Port           int      `arg:"port" doc:"The TCP port."`
	Path           string   `arg:"path" doc:"A path on the host."`
	State          string   `arg:"state" default:"started" choices:"started,present,stopped,absent,drained" doc:"drained waits until a port of the host has no connections."`
	SearchRegex    string   `arg:"search_regex" doc:"A regular expression to find in the file, or in what the port sends."`
	Timeout        int      `arg:"timeout" default:"300" doc:"Seconds, with the delay, until it gives up."`
	ConnectTimeout int      `arg:"connect_timeout" default:"5" doc:"Seconds that one attempt to connect may take."`
	Delay          int      `arg:"delay" doc:"Seconds to wait before the first look."`
	Sleep          int      `arg:"sleep" default:"1" doc:"Seconds between looks."`
	Msg            string   `arg:"msg" doc:"The message if it gives up."`
	ActiveStates   []string `arg:"active_connection_states" default:"ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT" doc:"The TCP states that count for drained."`
	ExcludeHosts   []string `arg:"exclude_hosts" doc:"Peers whose connections do not count for drained."`
}

func (a *waitForArgs) validate() error {
	switch {
	case a.Port != 0 && a.Path != "":
		return errors.New(`give "port" or "path", not both`)
	case a.Port < 0 || a.Port > 65535:
		return fmt.Errorf("%d is not a port", a.Port)
	case a.State == "drained" && a.Port == 0, a.State == "stopped" && a.Path != "":
		return fmt.Errorf("state %s is only for a port", a.State)
	case len(a.ExcludeHosts) > 0 && a.State != "drained":
		return errors.New("exclude_hosts is only for the state drained")
	}
	for _, state := range a.ActiveStates {
		if !slices.Contains(tcpStates, state) {
			return fmt.Errorf("%q is not one of the TCP states %s", state, strings.Join(tcpStates, ", "))
		}
	}
	return errors.Join(tool.Word("host", a.Host), tool.Word("exclude_hosts", a.ExcludeHosts...))
}

// waiter is one wait_for task.
type waiter struct {
	*waitForArgs
	task     *module.Task
	deadline time.Time
	pattern  *pyregexp.Regexp
	match    *pyregexp.Match
}

func runWaitFor(ctx context.Context, task *module.Task, a *waitForArgs) (module.Result, error) {
	w := &waiter{waitForArgs: a, task: task}
	err := errors.Join(a.validate(), remote.Expand(ctx, task, &a.Path))
	if err == nil && a.SearchRegex != "" {
		w.pattern, err = pyregexp.Compile(a.SearchRegex, pyregexp.Multiline)
	}
	if err != nil {
		return module.Result{}, err
	}
	return tool.Keep(ctx, task.Journal.Remember, func() (module.Result, error) {
		start := time.Now()
		err := w.wait(ctx, start)
		result := module.Result{Data: w.data(remote.Elapsed(start))}
		if errors.Is(err, errGaveUp) {
			result.Failed, result.Msg, err = true, cmp.Or(a.Msg, "Timeout when waiting for "+w.goal()), nil
		}
		return result, err
	})
}

func (w *waiter) wait(ctx context.Context, start time.Time) error {
	w.deadline = start.Add(seconds(w.Timeout))
	if err := clock.Sleep(ctx, seconds(w.Delay)); err != nil {
		return err
	}
	look, wanted := w.portIsUp, w.State == "started" || w.State == "present"
	switch {
	case w.Path != "":
		look = w.fileIsThere
	case w.Port == 0:
		return clock.Sleep(ctx, seconds(w.Timeout))
	case w.State == "drained":
		look = w.portIsBusy
	}
	return poll(ctx, w.deadline, seconds(w.Sleep), func() (bool, error) {
		there, err := look(ctx)
		return there == wanted, err
	})
}

func (w *waiter) address() string { return net.JoinHostPort(w.Host, strconv.Itoa(w.Port)) }

func (w *waiter) goal() string {
	subject := cmp.Or(w.Path, w.address())
	switch {
	case w.State == "drained":
		return subject + " to drain"
	case w.Path == "" && (w.State == "stopped" || w.State == "absent"):
		return subject + " to stop."
	case w.State == "absent":
		return subject + " to be absent."
	case w.pattern != nil:
		return "search string " + w.SearchRegex + " in " + subject
	case w.Path != "":
		return "file " + subject
	}
	return subject
}

func (w *waiter) data(elapsed int) *value.Map {
	groups, named := value.List{}, value.NewMap()
	for i := 1; w.match != nil && i <= w.pattern.Groups(); i++ {
		if text, ok := w.match.Group(i); ok {
			groups = append(groups, text)
		} else {
			groups = append(groups, nil)
		}
	}
	for _, rest := range strings.Split(w.SearchRegex, "(?P<")[1:] {
		name, _, _ := strings.Cut(rest, ">")
		if i, ok := w.pattern.GroupIndex(name); ok && w.match != nil {
			named.Set(name, groups[i-1])
		}
	}
	data := value.NewMap("state", w.State, "port", nil, "path", nil, "search_regex", nil,
		"match_groups", groups, "match_groupdict", named, "elapsed", elapsed)
	if w.Port != 0 {
		data.Set("port", w.Port)
	}
	if w.Path != "" {
		data.Set("path", w.Path)
	}
	if w.pattern != nil {
		data.Set("search_regex", w.SearchRegex)
	}
	return data
}

func (w *waiter) search(text string) (found bool, err error) {
	w.match, err = w.pattern.Search(text)
	return w.match != nil, err
}

func (w *waiter) fileIsThere(ctx context.Context) (bool, error) {
	script := remote.Look("info", remote.Path(w.Path), true)
	if w.pattern != nil {
		script += fmt.Sprintf("kk_rest; [ ! -e %s ] || tail -c %d %[1]s", remote.Path(w.Path), remote.ReadLimit)
	}
	report, err := remote.Ask(ctx, w.task, script)
	if err != nil || w.pattern == nil || !report.Has("info") {
		return report.Has("info"), err
	}
	return w.search(report.Rest)
}
