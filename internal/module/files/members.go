package files

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/remote"
)

// unpacking is the options of tar and unzip that kk honours.
type unpacking struct {
	zip              bool
	include, exclude []string
	strip            int
	renames          []func(string) string

	wildcards, unanchored, junkPaths                          bool
	ownOwner, numericOwner, useUmask, exactModes, ignoreTimes bool
	skipOld, keepFolders                                      bool
}

const knownOptions = "--strip-components, --exclude, --transform, --wildcards, --no-anchored, --no-same-owner, --numeric-owner, " +
	"--same-permissions, --no-same-permissions, --touch, --skip-old-files, --no-overwrite-dir, members' names and, for zip, -j"

func (u *unpacking) parse(options []string) error {
	switches := map[string]*bool{
		"--wildcards": &u.wildcards, "--no-anchored": &u.unanchored, "--no-same-owner": &u.ownOwner, "-o": &u.ownOwner,
		"--numeric-owner": &u.numericOwner, "--no-same-permissions": &u.useUmask, "-p": &u.exactModes, "--same-permissions": &u.exactModes,
		"--preserve-permissions": &u.exactModes, "-m": &u.ignoreTimes, "--touch": &u.ignoreTimes, "--skip-old-files": &u.skipOld,
		"--no-overwrite-dir": &u.keepFolders,
	}
	// These ask for what happens anyway.
	needless := []string{"--same-owner", "--overwrite", "--show-transformed-names", "--show-stored-names", "-z", "--gzip", "-j", "-J", "--zstd"}
	if u.zip {
		switches, needless = map[string]*bool{"-j": &u.junkPaths, "-n": &u.skipOld}, []string{"-o", "-q"}
	}
	for i := 0; i < len(options); i++ {
		name, operand, hasOperand := strings.Cut(options[i], "=")
		switch {
		case switches[options[i]] != nil:
			*switches[options[i]] = true
		case slices.Contains(needless, options[i]):
		case !strings.HasPrefix(name, "-"):
			u.include = append(u.include, options[i])
		case u.zip || !slices.Contains([]string{"--strip-components", "--strip", "--exclude", "--transform", "--xform", "--add-file"}, name):
			return fmt.Errorf("extra_opts: kk unpacks archives itself and does not know %q; it knows %s", options[i], knownOptions)
		case !hasOperand && i+1 == len(options):
			return fmt.Errorf("extra_opts: %s needs a value", name)
		default:
			if !hasOperand {
				i++
				operand = options[i]
			}
			if err := u.set(name, operand); err != nil {
				return fmt.Errorf("extra_opts: %s %s: %w", name, operand, err)
			}
		}
	}
	return nil
}

func (u *unpacking) set(option, operand string) error {
	switch option {
	case "--exclude":
		u.exclude = append(u.exclude, operand)
	case "--add-file":
		u.include = append(u.include, operand)
	case "--transform", "--xform":
		rename, err := parseTransform(operand)
		if err != nil {
			return err
		}
		u.renames = append(u.renames, rename)
	default:
		count, err := strconv.ParseUint(operand, 10, 16)
		if u.strip = int(count); err != nil {
			return errors.New("it is not a count")
		}
	}
	return nil
}

// parseTransform reads sed's s command, with the flags g, i and x.
func parseTransform(expression string) (func(string) string, error) {
	var parts []string
	if len(expression) > 2 && expression[0] == 's' {
		separator := expression[1:2]
		parts = strings.Split(strings.ReplaceAll(expression[2:], `\`+separator, "\x00"), separator)
		for i := range parts {
			parts[i] = strings.ReplaceAll(parts[i], "\x00", separator)
		}
	}
	if len(parts) != 3 || strings.Trim(parts[2], "gix") != "" {
		return nil, errors.New("only one s/PATTERN/TEXT/ with the flags g, i and x is supported")
	}
	pattern := parts[0]
	if !strings.Contains(parts[2], "x") {
		// In a basic expression these are special only behind a backslash.
		swaps := []string{`\\`, `\\`}
		for _, c := range "(){}+?|" {
			swaps = append(swaps, `\`+string(c), string(c), string(c), `\`+string(c))
		}
		pattern = strings.NewReplacer(swaps...).Replace(pattern)
	}
	if strings.Contains(parts[2], "i") {
		pattern = "(?i)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	re.Longest()
	swaps := []string{"$", "$$", `\&`, "&", `\\`, `\`, "&", "${0}"}
	for _, digit := range "123456789" {
		swaps = append(swaps, `\`+string(digit), "${"+string(digit)+"}")
	}
	template := strings.NewReplacer(swaps...).Replace(parts[1])
	return func(name string) string {
		at := re.FindStringSubmatchIndex(name)
		if at == nil || strings.Contains(parts[2], "g") {
			return re.ReplaceAllString(name, template)
		}
		return name[:at[0]] + string(re.ExpandString(nil, template, name, at)) + name[at[1]:]
	}, nil
}

// matches applies a pattern as the archive's own program would. For tar, a pattern that matches a folder matches all in it.
func (u *unpacking) matches(pattern, name string, wildcards, unanchored bool) bool {
	if u.zip {
		return globMatch(pattern, name)
	}
	pattern, name = strings.TrimRight(pattern, "/"), strings.TrimRight(name, "/")
	for more := true; more; _, name, more = strings.Cut(name, "/") {
		if wildcards && (globMatch(pattern, name) || globMatch(pattern+"/*", name)) || strings.HasPrefix(name+"/", pattern+"/") {
			return true
		}
		if !unanchored {
			break
		}
	}
	return false
}

// rename returns the name under dest as it is listed, or "" if nothing is left of it.
func (u *unpacking) rename(name string) string {
	if name = strings.TrimLeft(name, "/"); u.junkPaths {
		_, name = path.Split(name)
	}
	for range u.strip {
		_, name, _ = strings.Cut(name, "/")
		name = strings.TrimLeft(name, "/")
	}
	for _, rename := range u.renames {
		bare, isFolder := strings.CutSuffix(name, "/")
		if name == "" {
			break
		}
		if name = strings.TrimLeft(rename(bare), "/"); isFolder && name != "" {
			name += "/"
		}
	}
	return name
}

// choose returns the nodes to unpack, and their names for list_files. It refuses an archive that reaches outside dest.
func (u *unpacking) choose(members []member, umask uint32) (nodes []*node, listed []string, err error) {
	earlier, found := map[string]*node{}, map[string]bool{}
	for _, m := range members {
		n, name := m.node, u.rename(m.name)
		if m.hardLink != "" {
			first := earlier[path.Clean("/"+m.hardLink)]
			if first == nil || first.kind == remote.Directory || hasDotDot(m.hardLink) {
				return nil, nil, fmt.Errorf("%q is a hard link to %q, which is no file in the archive", m.name, m.hardLink)
			}
			if n = *first; n.sameAs == nil && n.kind == remote.Regular {
				n.sameAs = first
			}
		}
		n.name, earlier[path.Clean("/"+m.name)] = path.Clean(name), &n
		included := len(u.include) == 0
		for _, pattern := range u.include {
			if u.matches(pattern, m.name, u.wildcards, u.unanchored) {
				included, found[pattern] = true, true
			}
		}
		if !included || slices.ContainsFunc(u.exclude, func(pattern string) bool { return u.matches(pattern, m.name, true, true) }) {
			continue
		}
		switch {
		case name == "":
			// tar lists a name of which nothing is left, too.
			if !u.zip {
				listed = append(listed, name)
			}
			continue
		case hasDotDot(m.name) || hasDotDot(name) || n.name == "." && n.kind != remote.Directory:
			return nil, nil, fmt.Errorf("%q would be written outside dest", m.name)
		case n.kind == 0:
			return nil, nil, fmt.Errorf("%q is a device or a pipe, which kk does not unpack; exclude it", m.name)
		case !m.hasMode && n.kind == remote.Directory:
			n.perm = 0o777 &^ umask
		case !m.hasMode:
			n.perm = 0o666 &^ umask
		}
		if err := remote.RefuseNUL(name, n.target, n.user, n.group); err != nil {
			return nil, nil, err
		}
		nodes, listed = append(nodes, &n), append(listed, name)
	}
	for _, pattern := range u.include {
		if !found[pattern] {
			return nil, nil, fmt.Errorf("%q is not in the archive", pattern)
		}
	}
	return nodes, listed, nil
}

func hasDotDot(name string) bool { return strings.Contains("/"+name+"/", "/../") }
