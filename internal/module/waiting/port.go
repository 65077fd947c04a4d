package waiting

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
)

func (w *waiter) portIsUp(ctx context.Context) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, seconds(max(w.ConnectTimeout, 1)))
	defer cancel()
	conn, err := w.task.Host.Dial(limited, w.address())
	switch {
	case web.ForwardingRefused(err):
		return w.portIsUpForTool(ctx)
	case errors.Is(err, host.ErrUnreachable) && limited.Err() == nil:
		// A host that is out of reach says nothing about its port.
		return false, err
	case err != nil:
		return false, hopeless(ctx, err)
	}
	defer conn.Close()
	if w.pattern == nil || w.State == "stopped" || w.State == "absent" {
		return true, nil
	}
	reading, stop := context.WithTimeout(ctx, max(time.Until(w.deadline), time.Second))
	defer stop()
	context.AfterFunc(reading, func() { conn.Close() })
	const mostToRead = 1 << 20
	var received []byte
	for buffer := make([]byte, 32<<10); err == nil && len(received) < mostToRead; {
		var n int
		n, err = conn.Read(buffer)
		received = append(received, buffer[:n]...)
		if found, err := w.search(string(received)); found || err != nil {
			return found, err
		}
	}
	return false, ctx.Err()
}

const tryPort = `if command -v bash >/dev/null; then timeout $t bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$h" $p
elif command -v nc >/dev/null; then nc -z -w $t "$h" $p
elif command -v curl >/dev/null; then curl -q -v -s -g --noproxy '*' -m $t "telnet://$a" 2>&1 | grep -q 'Connected to\|Established connection'
else exit 127; fi`

func (w *waiter) portIsUpForTool(ctx context.Context) (bool, error) {
	if w.pattern != nil {
		return false, errors.New("search_regex on a port needs TCP forwarding, which the host's sshd forbids")
	}
	out, err := tool.Run(ctx, w.task, fmt.Sprintf("h=%s p=%d a=%s t=%d\n%s",
		host.Quote(w.Host), w.Port, host.Quote(w.address()), max(w.ConnectTimeout, 1), tryPort))
	if out.Code == tool.NotFound {
		return false, errors.New("cannot try the port: the host's sshd forbids TCP forwarding, and it has no bash, nc or curl")
	}
	return out.OK(), err
}

func (w *waiter) portIsBusy(ctx context.Context) (bool, error) {
	names := append([]string{w.Host}, w.ExcludeHosts...)
	probes := []string{"cat /proc/net/tcp && { cat /proc/net/tcp6 || :; }"}
	for _, name := range names {
		if _, err := netip.ParseAddr(name); err == nil {
			probes = append(probes, remote.Argv("echo", name))
		} else {
			probes = append(probes, remote.Argv("getent", "ahosts", name))
		}
	}
	answers, err := tool.Probe(ctx, w.task, probes...)
	if err != nil {
		return false, err
	}
	filter := connectionFilter{port: w.Port, states: w.ActiveStates}
	for i, answer := range answers[1:] {
		if err := answer.Err("resolve " + names[i]); err != nil {
			return false, err
		}
		for _, word := range strings.Fields(answer.Stdout) {
			if address, err := netip.ParseAddr(word); err == nil && i == 0 {
				filter.local = append(filter.local, address)
			} else if err == nil {
				filter.exclude = append(filter.exclude, address)
			}
		}
	}
	return filter.count(answers[0].Stdout) > 0, answers[0].Err("list the host's connections")
}
