package system

import (
	"path"
	"slices"
	"strings"
)

// fstabEntry is a line of fstab, without its escapes.
type fstabEntry struct{ source, point, kind, options, dump, pass string }

var (
	escapeField   = strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`)
	unescapeField = strings.NewReplacer(`\134`, `\`, `\040`, " ", `\011`, "\t", `\012`, "\n", `\046`, "&", `\043`, "#")
)

func (e fstabEntry) String() string {
	fields := []string{e.source, e.point, e.kind, e.options, e.dump, e.pass}
	for i, field := range fields {
		fields[i] = escapeField.Replace(field)
	}
	if rest, ok := strings.CutPrefix(fields[0], "#"); ok {
		fields[0] = `\043` + rest
	}
	return strings.Join(fields, " ")
}

func parseFstabLine(line string) (e fstabEntry, ok bool) {
	f := strings.Fields(line)
	if comment := slices.IndexFunc(f, func(field string) bool { return field[0] == '#' }); comment >= 0 {
		f = f[:comment]
	}
	if len(f) < 3 {
		return e, false
	}
	fields := []string{"", "", "", "defaults", "0", "0"}
	for i := range min(len(f), len(fields)) {
		fields[i] = unescapeField.Replace(f[i])
	}
	return fstabEntry{fields[0], path.Clean(fields[1]), fields[2], fields[3], fields[4], fields[5]}, true
}

// concerns reports whether has is the entry for the same thing. Swap areas share a mount point, so their source counts.
func (e fstabEntry) concerns(has fstabEntry) bool {
	return has.point == e.point && (path.IsAbs(e.point) || e.source == "" || e.source == has.source)
}

// withEntry returns the table's lines with the entry in or out, and the entry that was there.
func withEntry(old []string, wanted fstabEntry, present bool) (lines []string, was *fstabEntry) {
	for _, line := range old {
		if has, ok := parseFstabLine(line); ok && wanted.concerns(has) {
			if was = &has; !present {
				continue
			} else if has != wanted {
				line = wanted.String()
			}
		}
		lines = append(lines, line)
	}
	if present && was == nil {
		lines = append(lines, wanted.String())
	}
	return lines, was
}

// liveMount is a line of /proc/self/mountinfo.
type liveMount struct{ source string }

// findMount returns what is mounted uppermost at a point, or nil.
func findMount(mountinfo []string, point string) (found *liveMount) {
	for _, line := range mountinfo {
		f := strings.Fields(line)
		if dash := slices.Index(f, "-"); dash > 4 && len(f) > dash+2 && unescapeField.Replace(f[4]) == point {
			found = &liveMount{source: unescapeField.Replace(f[dash+2])}
		}
	}
	return found
}
