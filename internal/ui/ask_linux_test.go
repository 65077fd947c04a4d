package ui

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const askerVariable = "KK_TEST_ASKER"

// TestMain lets the test binary be the process that asks, since a process has only one controlling terminal.
func TestMain(m *testing.M) {
	echo, isAsker := os.LookupEnv(askerVariable)
	if !isAsker {
		os.Exit(m.Run())
	}
	answer, ok, err := Ask(context.Background(), "word? ", echo == "true")
	fmt.Printf("%q %v %v", answer, ok, err)
}

func asker(t *testing.T, echo bool) (*exec.Cmd, *strings.Builder) {
	cmd, said := exec.CommandContext(t.Context(), os.Args[0]), &strings.Builder{}
	cmd.Env = append(os.Environ(), fmt.Sprint(askerVariable, "=", echo), "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.SysProcAttr = said, &syscall.SysProcAttr{Setsid: true}
	return cmd, said
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard = must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	if err := unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number := must(unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN))
	terminal = must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))
	t.Cleanup(func() { keyboard.Close(); terminal.Close() })
	return keyboard, terminal
}

func TestAskWithNoTerminal(t *testing.T) {
	cmd, said := asker(t, true)
	if err := cmd.Run(); err != nil || said.String() != `"" false <nil>` {
		t.Errorf("got %s, %v", said, err)
	}
}

func TestAskLeavesTheTerminalAsItWas(t *testing.T) {
	for _, test := range []struct {
		echo               bool
		typed, shown, want string
	}{
		{true, "yes\r", "yes\r\n", `"yes" true <nil>`},
		{false, "secx\x7fret\r", "\r\n", `"secret" true <nil>`},
		{false, "sec\x03", "\r\n", `"" false interrupted at the prompt`},
		{false, "\x04", "\r\n", `"" false interrupted at the prompt`},
	} {
		keyboard, terminal := openTerminal(t)
		before := must(unix.IoctlGetTermios(int(keyboard.Fd()), getTermios))
		cmd, said := asker(t, test.echo)
		cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		display := bufio.NewReader(keyboard)
		must(display.ReadString('?'))
		must(keyboard.WriteString(test.typed))
		shown := must(display.ReadString('\n'))
		if err := cmd.Wait(); err != nil || said.String() != test.want || strings.TrimLeft(shown, " ") != test.shown {
			t.Errorf("%q: got %s and the screen has %q, %v", test.typed, said, shown, err)
		}
		if after := must(unix.IoctlGetTermios(int(keyboard.Fd()), getTermios)); *after != *before {
			t.Errorf("%q: the terminal's settings changed", test.typed)
		}
	}
}
