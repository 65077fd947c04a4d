package ui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is Ask's error after Ctrl-C, or Ctrl-D in place of an answer.
var ErrInterrupted = errors.New("interrupted at the prompt")

// A process has one terminal, so prompts take turns at it, and every open UI makes way.
var (
	turn   = make(chan struct{}, 1)
	opened sync.Map // keys are *UI
)

// Ask puts a question on the controlling terminal and returns the line typed, which shows only if echo is set.
// ok is false if there is no terminal, or kk is in the background.
func Ask(ctx context.Context, prompt string, echo bool) (answer string, ok bool, err error) {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return "", false, ctx.Err()
	}
	tty, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false, nil
	}
	terminal := os.NewFile(uintptr(tty), "/dev/tty")
	defer terminal.Close()
	if foreground, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP); err != nil || foreground != unix.Getpgrp() {
		return "", false, nil
	}
	for u := range opened.Range {
		defer u.(*UI).suspend()()
	}
	answer, err = ask(ctx, terminal, prompt, echo)
	return answer, err == nil, err
}

func ask(ctx context.Context, terminal *os.File, prompt string, echo bool) (answer string, err error) {
	// A signal must not end the process while echo is off.
	interruptible, stop := signal.NotifyContext(ctx, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	defer stop()
	tty := int(terminal.Fd())
	saved, err := unix.IoctlGetTermios(tty, getTermios)
	if err != nil {
		return "", fmt.Errorf("reading the terminal's settings: %w", err)
	}
	mode := *saved
	mode.Lflag |= unix.ICANON | unix.ISIG | unix.ECHO
	mode.Iflag |= unix.ICRNL
	if !echo {
		mode.Lflag &^= unix.ECHO
	}
	if err := unix.IoctlSetTermios(tty, setTermios, &mode); err != nil {
		return "", fmt.Errorf("setting up the terminal: %w", err)
	}
	defer func() { err = errors.Join(err, unix.IoctlSetTermios(tty, setTermios, saved)) }()

	if _, err := terminal.WriteString(Safe(prompt)); err != nil {
		return "", err
	}
	answer, err = readLine(interruptible, tty)
	if err != nil || !echo {
		_, _ = terminal.WriteString("\n")
	}
	if err != nil && ctx.Err() != nil {
		return "", ctx.Err()
	}
	return answer, err
}

// readLine waits with select, the one way that works on macOS's /dev/tty, and so leaves no read behind to eat a later line.
func readLine(ctx context.Context, tty int) (string, error) {
	var line []byte
	for buffer := make([]byte, 4096); ctx.Err() == nil; {
		ready, err := waitForInput(tty, 50*time.Millisecond)
		n := 0
		if ready {
			n, err = unix.Read(tty, buffer)
		}
		switch {
		case errors.Is(err, unix.EINTR), err == nil && !ready:
			continue
		case err != nil:
			return "", fmt.Errorf("reading the terminal: %w", err)
		case n == 0:
			return "", ErrInterrupted
		}
		line = append(line, buffer[:n]...)
		if answer, ended := strings.CutSuffix(string(line), "\n"); ended {
			return answer, nil
		}
	}
	return "", ErrInterrupted
}

func waitForInput(tty int, timeout time.Duration) (bool, error) {
	// Late in a run with many hosts, the descriptor may be too high for select.
	if tty >= unix.FD_SETSIZE {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(tty), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		return n > 0, err
	}
	var readable unix.FdSet
	readable.Set(tty)
	limit := unix.NsecToTimeval(timeout.Nanoseconds())
	n, err := unix.Select(tty+1, &readable, nil, nil, &limit)
	return n > 0, err
}
