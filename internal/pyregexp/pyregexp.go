// Package pyregexp gives Python's re module, for the patterns that playbooks hold.
//
// Subjects may hold any bytes, which pass through unchanged. The engine
// backtracks, so every match has a time limit, and reports it as an error.
package pyregexp

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/dlclark/regexp2/syntax"

	"kk.dev/kk/internal/value"
)

// Flags are Python's re.I, re.M, re.S, re.X and re.A, with the same numbers.
type Flags int

// The flags, which combine with |.
const (
	IgnoreCase Flags = 2
	Multiline  Flags = 8
	DotAll     Flags = 16
	Verbose    Flags = 64
	ASCII      Flags = 256
)

const (
	timeLimit = 10 * time.Second
	cacheSize = 1024
)

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct {
	pattern                string
	names                  map[string]int
	groups                 int
	anywhere, start, whole func() (*regexp2.Regexp, error)
}

type cacheKey struct {
	pattern string
	flags   Flags
}

var cache struct {
	sync.Mutex
	compiled map[cacheKey]*Regexp
}

// Compile is re.compile. Recent patterns are cached.
func Compile(pattern string, flags Flags) (*Regexp, error) {
	cache.Lock()
	defer cache.Unlock()
	key := cacheKey{pattern, flags}
	if re := cache.compiled[key]; re != nil {
		return re, nil
	}
	re, err := compile(pattern, flags, timeLimit)
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression %s: %w", value.Repr(pattern), err)
	}
	if cache.compiled == nil || len(cache.compiled) >= cacheSize {
		cache.compiled = map[cacheKey]*Regexp{}
	}
	cache.compiled[key] = re
	return re, nil
}

func compile(pattern string, flags Flags, limit time.Duration) (*Regexp, error) {
	t, err := translate(pattern, flags)
	if err != nil {
		return nil, err
	}
	var options regexp2.RegexOptions
	for flag, option := range map[Flags]regexp2.RegexOptions{
		IgnoreCase: regexp2.IgnoreCase, Multiline: regexp2.Multiline, DotAll: regexp2.Singleline,
	} {
		if t.flags&flag != 0 {
			options |= option
		}
	}
	between := func(before, after string) func() (*regexp2.Regexp, error) {
		return sync.OnceValues(func() (*regexp2.Regexp, error) {
			re, err := regexp2.Compile(before+string(t.out)+after, options)
			if bad := (*syntax.Error)(nil); errors.As(err, &bad) {
				// Its own message would quote the translation, which the author never wrote.
				return nil, fmt.Errorf(bad.Code.String(), bad.Args...)
			} else if err != nil {
				return nil, err
			}
			re.MatchTimeout = limit
			return re, nil
		})
	}
	re := &Regexp{pattern: pattern, names: t.names, groups: t.groups,
		anywhere: between("", ""), start: between(`\A(?:`, ")"), whole: between(`\A(?:`, `)\z`)}
	_, err = re.anywhere()
	return re, err
}

// String returns the pattern.
func (re *Regexp) String() string { return re.pattern }

// Groups returns the number of capturing groups.
func (re *Regexp) Groups() int { return re.groups }

// GroupIndex returns the number of a named group, and whether there is one.
func (re *Regexp) GroupIndex(name string) (int, bool) {
	i, ok := re.names[name]
	return i, ok
}

// Search is re.search: the first match anywhere in s, or nil.
func (re *Regexp) Search(s string) (*Match, error) { return re.first(re.anywhere, s) }

// Match is re.match: the match at the start of s, or nil.
func (re *Regexp) Match(s string) (*Match, error) { return re.first(re.start, s) }

// FullMatch is re.fullmatch: the match of all of s, or nil.
func (re *Regexp) FullMatch(s string) (*Match, error) { return re.first(re.whole, s) }

// FindAll is re.finditer: every match, in order.
func (re *Regexp) FindAll(s string) ([]*Match, error) { return re.find(re.anywhere, s, 0) }

func (re *Regexp) first(program func() (*regexp2.Regexp, error), s string) (*Match, error) {
	matches, err := re.find(program, s, 1)
	if len(matches) == 0 {
		return nil, err
	}
	return matches[0], nil
}

// find returns at most count matches, or all if count is 0.
func (re *Regexp) find(program func() (*regexp2.Regexp, error), s string, count int) ([]*Match, error) {
	engine, err := program()
	if err != nil {
		return nil, err
	}
	var matches []*Match
	var offset func(int) int
	runes := value.Runes(s)
	found, err := engine.FindRunesMatch(runes)
	for ; found != nil && err == nil; found, err = engine.FindNextMatch(found) {
		if offset == nil {
			offset = byteOffsets(s, len(runes))
		}
		m := &Match{re: re, subject: s, spans: make([]span, re.groups+1)}
		for i := range m.spans {
			if g := found.GroupByNumber(i); g != nil && len(g.Captures) > 0 {
				m.spans[i] = span{offset(g.Index), offset(g.Index + g.Length), true}
			}
		}
		if matches = append(matches, m); len(matches) == count {
			break
		}
	}
	if err != nil {
		// The engine's own message would quote the subject, which may be secret.
		return nil, fmt.Errorf("the regular expression %s took more than %s to match; look for nested repeats such as (a+)+",
			value.Repr(re.pattern), engine.MatchTimeout)
	}
	return matches, nil
}

func byteOffsets(s string, runes int) func(int) int {
	if runes == len(s) {
		return func(i int) int { return i }
	}
	offsets := make([]int, 0, runes+1)
	for offset := range s {
		offsets = append(offsets, offset)
	}
	offsets = append(offsets, len(s))
	return func(i int) int { return offsets[i] }
}

// Match is one place where a pattern matched.
type Match struct {
	re      *Regexp
	subject string
	spans   []span
}

type span struct {
	start, end int
	matched    bool
}

// Span returns the byte offsets of the whole match.
func (m *Match) Span() (start, end int) { return m.spans[0].start, m.spans[0].end }

// Text returns the whole match.
func (m *Match) Text() string { return m.subject[m.spans[0].start:m.spans[0].end] }

// Group returns a group's text, and whether it took part in the match. Group 0 is the whole match.
func (m *Match) Group(i int) (string, bool) {
	if i < 0 || i >= len(m.spans) {
		return "", false
	}
	return m.subject[m.spans[i].start:m.spans[i].end], m.spans[i].matched
}
