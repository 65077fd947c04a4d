package engine

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/journal"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

const (
	masked = "********"
	// Masking shorter text would garble output, and show the secret by where it is masked.
	shortestSecret = 4
	// A progress bar ends its lines with a carriage return.
	lineEnds = "\r\n"
)

// secrets is the text that must not be shown. It is journalled, since a registered
// result may hold a secret that a resumed run never decrypts for itself.
type secrets struct {
	journal *journal.Journal

	mu        sync.Mutex
	known     map[string]bool
	spellings map[string]bool
	replacer  *strings.Replacer
}

func newSecrets(record *journal.Journal) *secrets {
	s := &secrets{journal: record, known: map[string]bool{}, spellings: map[string]bool{}}
	for secret := range record.Under(recordSecret) {
		s.learn(secret)
	}
	return s
}

func (s *secrets) add(secret string) {
	if len(secret) < shortestSecret {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[secret] {
		s.learn(secret)
		s.journal.Put(recordSecret+secret, nil)
	}
}

// learn takes each line for a secret too, as output is split into lines and indented, and each way of quoting it.
func (s *secrets) learn(secret string) {
	s.known[secret], s.replacer = true, nil
	for _, text := range append(strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune(lineEnds, r) }), secret) {
		if text = strings.TrimSpace(text); len(text) < shortestSecret {
			continue
		}
		s.spellings[text] = true
		asJSON, _ := value.ToJSON(text)
		for _, quoted := range []string{strconv.Quote(text), value.Repr(text), string(asJSON), host.Quote(text), "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'"} {
			s.spellings[quoted[1:len(quoted)-1]] = true
		}
	}
}

func (s *secrets) mask(text string) string {
	if text == "" {
		return text
	}
	s.mu.Lock()
	if s.replacer == nil && len(s.spellings) > 0 {
		var pairs []string
		// The longest first, so that a secret which starts with another is masked whole.
		for _, spelling := range slices.SortedFunc(maps.Keys(s.spellings), func(a, b string) int { return len(b) - len(a) }) {
			pairs = append(pairs, spelling, masked)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	replacer := s.replacer
	s.mu.Unlock()
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

// addFrom learns the passwords that a module is given without their being declared secret: in a
// URL, or as the variables of add_host and set_fact.
func (s *secrets) addFrom(args *value.Map) {
	for key, v := range args.All() {
		switch name := value.String(key); {
		case v == nil:
		case playbook.IsPasswordVar(name):
			s.add(value.String(v))
		case name == "url":
			if found := urlPassword.FindStringSubmatch(value.String(v)); found != nil {
				s.add(found[1])
			}
		}
	}
}

var urlPassword = regexp.MustCompile(`^\w+://[^/:]*:([^/]+)@`)

// within reports whether one of a module's arguments is text that holds a secret.
func (s *secrets) within(args *value.Map) bool {
	for _, v := range args.All() {
		if text, ok := v.(string); ok && s.mask(text) != text {
			return true
		}
	}
	return false
}

// maskValue returns a plain copy of v with its secrets masked.
func (s *secrets) maskValue(v value.Value) value.Value {
	switch v := v.(type) {
	case nil, bool:
		return v
	case int64, float64:
		if text := value.String(v); s.mask(text) != text {
			return masked
		}
		return v
	case value.List:
		list := make(value.List, len(v))
		for i, item := range v {
			list[i] = s.maskValue(item)
		}
		return list
	case *value.Map:
		m := value.NewMap()
		for key, item := range v.All() {
			m.Set(s.maskValue(key), s.maskValue(item))
		}
		return m
	case value.Deferred:
		return masked
	}
	return s.mask(value.String(v))
}

// safePrefix returns how much of a stream can be masked and shown without cutting a secret or a character in two.
func (s *secrets) safePrefix(data []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spellings) > 0 {
		return bytes.LastIndexAny(data, lineEnds) + 1
	}
	for start := len(data) - 1; start >= 0 && start > len(data)-utf8.UTFMax; start-- {
		if utf8.RuneStart(data[start]) && !utf8.FullRune(data[start:]) {
			return start
		}
	}
	return len(data)
}
