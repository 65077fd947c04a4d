package pyregexp

import (
	"strings"
	"testing"
	"time"
)

// Python's own answers for the syntax are in internal/jinja/testdata/recorded/regex.txt.

func TestBytesAndOffsetsSurvive(t *testing.T) {
	re, err := Compile(`(?P<key>\w+)=(.)`, 0)
	if err != nil {
		t.Fatal(err)
	}
	const subject = "\xff é=\xfe \xc3"
	if got, n, err := re.Sub(subject, `\2:\g<key>`, 0); got != "\xff \xfe:é \xc3" || n != 1 {
		t.Errorf("Sub gave %q, %d, %v", got, n, err)
	}
	match, err := re.Search(subject)
	if err != nil {
		t.Fatal(err)
	}
	if start, end := match.Span(); subject[start:end] != "é=\xfe" {
		t.Errorf("the span is %d to %d", start, end)
	}
	if got, err := match.Expand(`\1\n`); got != "é\n" {
		t.Errorf("Expand gave %q, %v", got, err)
	}
	if match, err := re.Match(subject); match != nil || err != nil {
		t.Errorf("Match found %v, %v away from the start", match, err)
	}
}

func TestSlowMatchIsStopped(t *testing.T) {
	re, err := compile(`(a+)+$`, 0, time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	_, err = re.Search("secret " + strings.Repeat("a", 80) + "!")
	if err == nil || !strings.Contains(err.Error(), "took more than") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`(?P<a>x)(?P=a)\1`, `[]a-\]\d-]{,2}+`, `(?ix: a # b`, `(?(1)a|b)`, `\x4\101\0`, `(?a)[\W]\Z`, "\xff*"} {
		f.Add(seed, "xx a\xff")
	}
	f.Fuzz(func(t *testing.T, pattern, subject string) {
		if re, err := compile(pattern, 0, time.Millisecond); err == nil {
			if got, _, err := re.Sub(subject, `\g<0>`, 0); err == nil && got != subject {
				t.Errorf("replacing each match of %q with itself made %q of %q", pattern, got, subject)
			}
		}
		if re, err := compile(Escape(subject), 0, time.Minute); err != nil {
			t.Errorf("escaped %q: %v", subject, err)
		} else if match, _ := re.FullMatch(subject); match == nil {
			t.Errorf("escaped %q does not match itself", subject)
		}
	})
}
