package inventory

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/yamlfile"
)

// Match returns the hosts that a pattern selects, in order, and the parts of it that name no host or group.
// Join a list of patterns with commas, or use MatchAll.
func (inv *Inventory) Match(pattern string) (hosts, unmatched []string, err error) {
	return inv.MatchAll([]string{pattern})
}

// MatchAll is Match for the list form of `hosts:`.
func (inv *Inventory) MatchAll(patterns []string) (hosts, unmatched []string, err error) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	var terms []string
	for _, pattern := range patterns {
		terms = append(terms, splitPattern(pattern)...)
	}
	// Wherever they are written, & and ! act on the union of the other terms.
	narrows := func(term string) bool { return (term[0] == '&' || term[0] == '!') && inv.hosts[term] == nil }
	if len(terms) > 0 && !slices.ContainsFunc(terms, func(term string) bool { return !narrows(term) }) {
		terms = append(terms, All)
	}
	required, satisfied, dropped := 0, map[string]int{}, map[string]bool{}
	for _, term := range terms {
		var sign byte
		if narrows(term) {
			sign, term = term[0], strings.TrimSpace(term[1:])
		}
		names, known, err := inv.matchTerm(term, sign == 0)
		if err != nil {
			return nil, nil, fmt.Errorf("host pattern %q: %w", term, err)
		}
		if !known {
			unmatched = append(unmatched, term)
		}
		for _, name := range names {
			switch {
			case sign == 0:
				hosts = append(hosts, name)
			case sign == '!':
				dropped[name] = true
			case satisfied[name] == required:
				satisfied[name]++
			}
		}
		if sign == '&' {
			required++
		}
	}
	return slices.DeleteFunc(hosts, func(name string) bool {
		drop := dropped[name] || satisfied[name] < required
		dropped[name] = true
		return drop
	}), unmatched, nil
}

// splitPattern splits at commas. Where there are none, it splits at the colons and spaces outside brackets.
func splitPattern(pattern string) (terms []string) {
	_, port := splitPort(pattern)
	_, notIP := netip.ParseAddr(withoutRanges(pattern))
	if strings.Contains(pattern, ",") || port != 0 || notIP == nil {
		for term := range strings.SplitSeq(pattern, ",") {
			if term = strings.TrimSpace(term); term != "" {
				terms = append(terms, term)
			}
		}
		return terms
	}
	start, bracketed := 0, false
	for i, r := range pattern + ":" {
		switch {
		case r == '[' || r == ']':
			bracketed = r == '['
		case i == len(pattern), !bracketed && r <= unicode.MaxASCII && (r == ':' || unicode.IsSpace(r)):
			if term := strings.TrimSpace(pattern[start:i]); term != "" {
				terms = append(terms, term)
			}
			start = i + 1
		}
	}
	return terms
}

// matchTerm may repeat a host. A host that has a group's name is preferred to it if hostFirst is set.
func (inv *Inventory) matchTerm(term string, hostFirst bool) (names []string, known bool, err error) {
	switch {
	case term == "":
		return nil, false, errors.New("a name must follow ! or &")
	case hostFirst && inv.hosts[term] != nil:
		return []string{term}, true, nil
	}
	term, pick := cutSubscript(term)
	if names, known, err = inv.named(term); err == nil && pick != nil && len(names) > 0 {
		names, err = pick(names)
	}
	return names, known, err
}

func (inv *Inventory) named(term string) (names []string, known bool, err error) {
	if term[0] != '~' && !strings.ContainsAny(term, "*?[") {
		if g := inv.groups[term]; g != nil {
			return inv.members(g), true, nil
		}
		if h, known := inv.find(term); known {
			return []string{h.name}, true, nil
		}
		return nil, false, nil
	}
	matches, err := compileTerm(term)
	if err != nil {
		return nil, false, err
	}
	try := func(name string) (ok bool) {
		if err == nil {
			ok, err = matches(name)
		}
		known = known || ok
		return ok
	}
	for _, g := range inv.groupOrder {
		if try(g.name) {
			names = append(names, inv.members(g)...)
		}
	}
	for _, h := range inv.hostOrder {
		if try(h.name) {
			names = append(names, h.name)
		}
	}
	return names, known, err
}

// cutSubscript takes [N], [FIRST:LAST] or [FIRST:] off the end of a term. Other brackets belong to a glob.
func cutSubscript(term string) (string, func([]string) ([]string, error)) {
	open := strings.LastIndexByte(term, '[')
	if term[0] == '~' || open <= 0 || !strings.HasSuffix(term, "]") {
		return term, nil
	}
	spec := term[open+1 : len(term)-1]
	if index, err := strconv.Atoi(spec); err == nil {
		return term[:open], func(names []string) ([]string, error) {
			if index >= len(names) || index < -len(names) {
				return nil, fmt.Errorf("there is no host [%d] among the %d that match", index, len(names))
			}
			return []string{names[(index+len(names))%len(names)]}, nil
		}
	}
	from, to, _ := strings.Cut(strings.Replace(spec, "-", ":", 1), ":")
	if !isDigits(from) || (to != "" && !isDigits(to)) {
		return term, nil
	}
	return term[:open], func(names []string) ([]string, error) {
		// Atoi gives the largest int for a number that is too large.
		first, _ := strconv.Atoi(from)
		last := len(names) - 1
		if n, _ := strconv.Atoi(to); to != "" {
			last = min(last, n)
		}
		return names[min(first, last+1) : last+1], nil
	}
}

func compileTerm(term string) (func(name string) (bool, error), error) {
	if source, ok := strings.CutPrefix(term, "~"); ok {
		re, err := pyregexp.Compile(source, 0)
		if err != nil {
			return nil, err
		}
		return func(name string) (bool, error) {
			match, err := re.Match(name)
			return match != nil, err
		}, nil
	}
	re, err := regexp.Compile(globToRegexp(term))
	if err != nil {
		return nil, err
	}
	return func(name string) (bool, error) { return re.MatchString(name), nil }, nil
}

func globToRegexp(glob string) string {
	var out strings.Builder
	for i := 0; i < len(glob); i++ {
		set, closed := "", false
		if glob[i] == '[' {
			set, _, closed = strings.Cut(glob[i+1:], "]")
		}
		switch members, negated := strings.CutPrefix(set, "!"); {
		case glob[i] == '*':
			out.WriteString(".*")
		case glob[i] == '?':
			out.WriteString(".")
		case closed && members != "":
			out.WriteString("[")
			if negated {
				out.WriteString("^")
			}
			out.WriteString(regexp.QuoteMeta(members) + "]")
			i += len(set) + 1
		default:
			out.WriteString(regexp.QuoteMeta(glob[i : i+1]))
		}
	}
	return `(?s)^` + out.String() + `$`
}

// ExpandLimit replaces each @FILE in a --limit with the patterns on the file's lines. dir is the working folder.
func ExpandLimit(reader yamlfile.Reader, dir, limit string) (string, error) {
	terms := splitPattern(limit)
	if !slices.ContainsFunc(terms, func(term string) bool { return term[0] == '@' }) {
		return limit, nil
	}
	var expanded []string
	for _, term := range terms {
		name, isFile := strings.CutPrefix(term, "@")
		if !isFile {
			expanded = append(expanded, term)
			continue
		}
		path := absolute(dir, name)
		data, err := reader.ReadBytes(path)
		if err != nil {
			return "", fmt.Errorf("--limit: %w", err)
		}
		text, err := reader.Text(data, path)
		if err != nil {
			return "", fmt.Errorf("--limit: %w", err)
		}
		lines := splitPattern(strings.ReplaceAll(text, "\n", ",") + ",")
		if len(lines) == 0 {
			return "", fmt.Errorf("--limit: %s names no host", path)
		}
		expanded = append(expanded, lines...)
	}
	// The last comma keeps a lone term from being split at its colons.
	return strings.Join(expanded, ",") + ",", nil
}
