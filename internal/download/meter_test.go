package download

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

func move(m *Meter) {
	idle, slow, failed, quick := m.Bar("cached"), m.Bar("kubelet"), m.Bar("runc"), m.Bar("image\x1b[2J")
	slow.Part().Set(1<<20, 1<<20)
	failed.Part().Set(1, 2)
	quick.Part().Set(5, 5)
	idle.End(nil)
	quick.End(nil)
	failed.End(errors.New("failed"))
	slow.Part().Set(1<<19, 1<<19)
	slow.End(nil)
}

func TestMeterInAPipe(t *testing.T) {
	var out bytes.Buffer
	move(NewMeter(&out))
	require.Equal(t, "image\\x1b[2J: 5 B\nkubelet: 1.5 MiB\n", out.String())
}

func TestMeterOnATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	screen, terminal, err := pty.Open()
	require.NoError(t, err)
	defer screen.Close()
	require.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 100}))
	m := NewMeter(terminal)
	waiting := m.Bar("etcd")
	waiting.Part().Set(1<<20, 4<<20)
	var seen bytes.Buffer
	for !bytes.Contains(seen.Bytes(), []byte("1 MiB / 4 MiB  etcd")) {
		_, err := io.CopyN(&seen, screen, 1)
		require.NoError(t, err)
	}
	go func() {
		defer terminal.Close()
		move(m)
		waiting.End(nil)
	}()
	rest, _ := io.ReadAll(screen)
	for _, line := range []string{"image\\x1b[2J: 5 B\r\n", "kubelet: 1.5 MiB\r\n", "etcd: 1.0 MiB\r\n"} {
		require.Contains(t, string(rest), line)
	}
}
