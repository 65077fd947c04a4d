package inventory

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// maxHosts bounds an inventory, and so what a slip in a range can cost.
const maxHosts = 100_000

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

var errTooManyHosts = fmt.Errorf("the inventory has more than the limit of %d hosts", maxHosts)

// splitPort takes apart NAME:PORT and [ADDRESS]:PORT. The port is 0 if there is none.
func splitPort(address string) (name string, port int) {
	i := strings.LastIndexByte(address, ':')
	if i <= 0 || !isDigits(address[i+1:]) {
		return address, 0
	}
	name = address[:i]
	port, err := strconv.Atoi(address[i+1:])
	switch {
	case err != nil:
	case name[0] == '[' && name[len(name)-1] == ']' && isAddress(name[1:len(name)-1]):
		return name[1 : len(name)-1], port
	case !strings.Contains(withoutRanges(name), ":") && isAddress(name):
		return name, port
	}
	return address, 0
}

// isAddress reports whether text is a DNS name or an IP address, perhaps with ranges.
func isAddress(text string) bool {
	text = withoutRanges(text)
	if _, err := netip.ParseAddr(text); err == nil {
		return true
	}
	return text != "" && !strings.ContainsAny(text, " \t:[]*?!&~/\\@,")
}

// withoutRanges puts a 0 in the place of each range.
func withoutRanges(text string) string {
	var out strings.Builder
	for {
		head, tail, _ := strings.Cut(text, "[")
		inside, tail, closed := strings.Cut(tail, "]")
		if !closed || !strings.Contains(inside, ":") {
			return out.String() + text
		}
		out.WriteString(head + "0")
		text = tail
	}
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// maxNameLength is far above DNS's 253, as a name may be a path or a label. It bounds the work on ranges.
const maxNameLength = 1024

// expand returns the hosts that a name with ranges, such as web[01:20].example.com, stands for.
func expand(pattern string) ([]string, error) {
	if len(pattern) > maxNameLength {
		return nil, fmt.Errorf("a host name is longer than the limit of %d characters", maxNameLength)
	}
	head, tail, ranged := strings.Cut(pattern, "[")
	if !ranged {
		return []string{pattern}, nil
	}
	spec, tail, closed := strings.Cut(tail, "]")
	if !closed {
		return nil, fmt.Errorf("the [ in %q is never closed", pattern)
	}
	items, err := rangeItems(spec)
	if err != nil {
		return nil, fmt.Errorf("the range [%s] %w", spec, err)
	}
	tails, err := expand(tail)
	if err != nil {
		return nil, err
	}
	if len(items)*len(tails) > maxHosts {
		return nil, errTooManyHosts
	}
	names := make([]string, 0, len(items)*len(tails))
	for _, item := range items {
		for _, tail := range tails {
			names = append(names, head+item+tail)
		}
	}
	return names, nil
}

func rangeItems(spec string) ([]string, error) {
	errSyntax := errors.New("must be [FIRST:LAST] or [FIRST:LAST:STEP], of numbers or single letters")
	parts := strings.Split(spec, ":")
	if len(parts) == 2 {
		parts = append(parts, "1")
	}
	if len(parts) != 3 {
		return nil, errSyntax
	}
	if parts[0] == "" {
		parts[0] = "0"
	}
	alphabetic := !isDigits(parts[0])
	var bounds [3]int
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 62)
		if bounds[i] = int(n); alphabetic && i < 2 {
			if bounds[i] = strings.Index(letters, part); len(part) != 1 || bounds[i] < 0 {
				return nil, errSyntax
			}
		} else if err != nil {
			return nil, errSyntax
		}
	}
	first, last, step, width := bounds[0], bounds[1], bounds[2], 0
	if len(parts[0]) > 1 && parts[0][0] == '0' {
		width = len(parts[0])
	}
	switch {
	case step == 0:
		return nil, errors.New("has a step of 0")
	case first > last:
		return nil, errors.New("ends before it starts")
	case width > 0 && len(parts[1]) != width:
		return nil, errors.New("has leading zeros, so both ends need the same number of digits")
	case (last-first)/step >= maxHosts:
		return nil, fmt.Errorf("has more than the limit of %d hosts", maxHosts)
	}
	var items []string
	for i := first; i <= last; i += step {
		if alphabetic {
			items = append(items, letters[i:i+1])
		} else {
			items = append(items, fmt.Sprintf("%0*d", width, i))
		}
	}
	return items, nil
}
