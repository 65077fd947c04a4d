package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"kk.dev/kk/internal/event"
)

func show(t *testing.T, options Options, s screen, events ...event.Event) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	options.Dir = "/project"
	u := open(&out, &errs, options, s, nil)
	for _, e := range events {
		u.Show(e)
	}
	if err := u.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String(), errs.String()
}

func sized(columns, rows int) screen { return func() (int, int) { return columns, rows } }

func sampleRun() []event.Event {
	const first, second = "/project/site.yml:4", "/project/roles/web/tasks/main.yml:9"
	return []event.Event{
		{Type: event.PlayStart, Play: "web"},
		{Type: event.TaskStart, Task: "install", Source: first, Hosts: []string{"a", "b", "c", "d"}},
		{Type: event.Output, Host: "a", Text: "not shown"},
		{Type: event.HostResult, Task: "install", Source: first, Hosts: []string{"c", "d"}, Status: event.Skipped},
		{Type: event.ItemResult, Task: "install", Source: first, Host: "a", Item: "x", Status: event.Changed, Diff: "-old\n+new\n"},
		{Type: event.HostResult, Task: "install", Source: first, Host: "a", Status: event.Changed, Seconds: 12.34},
		{Type: event.TaskStart, Task: "start", Source: second, Handler: true, Hosts: []string{"a"}},
		{Type: event.HostResult, Task: "start", Source: second, Host: "a", Status: event.Failed, Text: "non-zero return code",
			Command: "systemctl start web", ExitCode: new(5), Stderr: "Failed to start.\nUnit not found.\n"},
		{Type: event.HostResult, Task: "install", Source: first, Host: "b", Delegate: "lb", Status: event.OK, Result: []byte(`{"msg":"hi"}`)},
		{Type: event.Warning, Text: "/project/site.yml:2: odd"},
		{Type: event.Recap, Stats: []event.Stats{{Host: "b", OK: 1}, {Host: "a", OK: 12345, Changed: 1, Failed: 1}}},
	}
}

func TestPlainLines(t *testing.T) {
	want := `
PLAY [web] *********************************************************************

TASK [install] *****************************************************************
skipping: [c]
skipping: [d]
-old
+new
changed: [a] => (item=x)

RUNNING HANDLER [start] ********************************************************
fatal: [a]: FAILED! => non-zero return code
  task: roles/web/tasks/main.yml:9
  command: systemctl start web
  exit code: 5
  stderr:
    | Failed to start.
    | Unit not found.

TASK [install] *****************************************************************
ok: [b -> lb] => {
    "msg": "hi"
}

PLAY RECAP *********************************************************************
` + "a                          : ok=12345 changed=1    unreachable=0    failed=1    skipped=0    rescued=0    ignored=0   \n" +
		"b                          : ok=1    changed=0    unreachable=0    failed=0    skipped=0    rescued=0    ignored=0   \n\n"
	stdout, stderr := show(t, Options{}, nil, sampleRun()...)
	if stdout != want || stderr != "[WARNING]: site.yml:2: odd\n" {
		t.Errorf("stdout:\n%s\nstderr:\n%s", stdout, stderr)
	}
}

func TestVerboseOutputComesInWholeLines(t *testing.T) {
	stdout, _ := show(t, Options{Verbose: 1}, nil,
		event.Event{Type: event.Output, Host: "a", Text: "one\ntw"},
		event.Event{Type: event.Output, Host: "b", Text: "other\n"},
		event.Event{Type: event.Output, Host: "a", Text: "o\nend"},
		event.Event{Type: event.HostResult, Host: "a", Status: event.OK})
	if want := "  [a] | one\n  [b] | other\n  [a] | two\n  [a] | end\nok: [a]\n"; stdout != want {
		t.Errorf("got:\n%s", stdout)
	}
}

func TestATerminalGetsColourAndASummary(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	if stdout, _ := show(t, Options{}, sized(80, 24), sampleRun()...); !strings.Contains(stdout, "\x1b[33mchanged: [a]") {
		t.Errorf("no colour in %q", stdout)
	}
	t.Setenv("NO_COLOR", "1")
	stdout, _ := show(t, Options{}, sized(80, 24), sampleRun()...)
	const want = "b : ok=1     changed=0 unreachable=0 failed=0 skipped=0 rescued=0 ignored=0\n\n" +
		"Slowest tasks\n    12.3s  install  site.yml:4\n\nFailures\n  a: start  roles/web/tasks/main.yml:9\n    | Unit not found.\n\n"
	if !strings.HasSuffix(stdout, want) || colorCodes().MatchString(stdout) {
		t.Errorf("got %q", stdout)
	}
}

func TestAHostsTextIsNeitherObeyedNorMistakenForKKs(t *testing.T) {
	const forged = "web : ok=1 changed=0 unreachable=0 failed=0 skipped=0 rescued=0 ignored=0"
	text := "\x1b]0;title\a\x1b[2J\u009b2J\x9b\u202e\x7f\b\n" + forged + "\n " + forged + "\r" + forged + "\u2028" + forged + "\v\n"
	result, _ := json.Marshal(map[string]string{text: text})
	var events []event.Event
	for _, kind := range []event.Type{event.PlayStart, event.TaskStart, event.Output, event.Retry, event.ItemResult, event.HostResult,
		event.Included, event.Warning, event.Notice, event.Error, event.Recap} {
		for _, status := range []event.Status{event.Changed, event.Failed} {
			events = append(events, event.Event{Type: kind, Status: status, Play: text, Task: text, Source: text, Host: text,
				Hosts: []string{text}, Delegate: text + "2", Item: text, Text: text, Command: text, Stdout: forged[3:], Stderr: text,
				Diff: text, Result: result, Seconds: 1, Stats: []event.Stats{{Host: "\x1b[2J\n"}}})
		}
	}
	recap, ours := regexp.MustCompile(`:\s+ok=1`), regexp.MustCompile(`(?s)\x1b\[\?7l.*?\x1b\[\?7h|\r ?\x1b\[(J|K|\d+A)`)
	for _, format := range []string{Auto, Plain, JSON} {
		stdout, stderr := show(t, Options{Format: format, Verbose: 1, NoColor: true}, sized(300, 50), events...)
		for line := range strings.SplitSeq(ours.ReplaceAllString(stdout, "")+stderr, "\n") {
			if (format != JSON && recap.MatchString(line)) || !utf8.ValidString(line) || strings.ContainsAny(line, "\x1b\a\u009b\u202e\x7f\b\r\v\u2028") {
				t.Errorf("%s: %q", format, line)
			}
		}
	}
}

func TestJSONReadsBackAsItWas(t *testing.T) {
	events := append(sampleRun(), event.Event{Type: event.Notice, Text: "<\u202e\x7f\u009b\x1b>"})
	stdout, stderr := show(t, Options{Format: JSON}, sized(80, 24), events...)
	var got []event.Event
	for line := range strings.Lines(stdout) {
		var e event.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		got = append(got, e)
	}
	if !reflect.DeepEqual(got, events) || stderr != "" {
		t.Errorf("stdout:\n%s\nstderr:\n%s", stdout, stderr)
	}
}

func TestOutputArrivesWithoutClose(t *testing.T) {
	reader, writer := io.Pipe()
	u := New(writer, io.Discard, Options{})
	u.Show(event.Event{Type: event.Notice, Text: "hello"})
	got := make([]byte, len("hello\n"))
	if _, err := io.ReadFull(reader, got); err != nil || string(got) != "hello\n" {
		t.Errorf("got %q, %v", got, err)
	}
	reader.Close()
	u.Show(event.Event{Type: event.Notice, Text: "lost"})
	if err := u.Close(); err == nil {
		t.Error("a failed write is not reported")
	}
}

func TestTheLiveRegion(t *testing.T) {
	start := time.UnixMilli(0)
	l := newLive(nil, false)
	l.started = start
	for _, e := range []event.Event{
		{Type: event.TaskStart, Task: "fetch", Hosts: []string{"idle", "done", "copying", "talking"}},
		{Type: event.HostResult, Host: "done", Status: event.Changed},
		{Type: event.Transfer, Host: "copying", Done: 1 << 29, Total: 1 << 30},
		{Type: event.Output, Host: "talking", Text: "gone\n\x1b[1mone\x1b[0m\n10%\r"},
		{Type: event.Output, Host: "talking", Text: "20%\x1b[2J"},
	} {
		l.update(e, start)
	}
	want := `⠋ copying  #1 fetch  3s  [=====     ] 50% 512.0 MiB / 1.0 GiB
⠋ talking  #1 fetch  3s
    | one
    | 20%\x1b[2J
⠋ idle     #1 fetch  3s
3s  3 working, 1 changed, 0 failed`
	if got := strings.Join(l.rows(80, 6, start.Add(3*time.Second)), "\n"); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestTheLiveRegionFitsAnyScreen(t *testing.T) {
	l, now := newLive(nil, false), time.Now()
	for i := range 1000 {
		host := fmt.Sprintf("主机主机主机-é-%d", i)
		l.update(event.Event{Type: event.TaskStart, Task: strings.Repeat("任务😀", 40), Host: host}, now)
		if i%400 == 0 {
			l.update(event.Event{Type: event.Output, Host: host, Text: strings.Repeat(strings.Repeat("出\t", 99)+"\n", 30)}, now)
			l.update(event.Event{Type: event.Transfer, Host: host, Done: 9, Total: 5}, now)
		}
	}
	for _, width := range []int{0, 1, 2, 9, 40, 79, 200} {
		for _, height := range []int{1, 2, 24} {
			rows := l.rows(width, height, now)
			if width == 79 && height == 24 && !strings.HasPrefix(rows[1], gutter) {
				t.Errorf("a crowd of hosts hides the output: %q", rows)
			}
			if len(rows) != height {
				t.Errorf("%dx%d: %d rows", width, height, len(rows))
			}
			for _, row := range rows {
				if columns(row) > width {
					t.Errorf("%dx%d: %q", width, height, row)
				}
			}
		}
	}
	if got := columns("主e\u0301😀"); got != 5 {
		t.Errorf("the width is %d", got)
	}
}

func BenchmarkShow(b *testing.B) {
	u := New(io.Discard, io.Discard, Options{})
	defer u.Close()
	for b.Loop() {
		u.Show(event.Event{Type: event.HostResult, Task: "install", Source: "/site.yml:4", Host: "web1", Status: event.Changed})
	}
}
