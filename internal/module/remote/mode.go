package remote

import (
	"fmt"
	"strconv"
	"strings"

	"kk.dev/kk/internal/value"
)

// Mode is a `mode` argument. The zero Mode changes nothing.
type Mode struct {
	exact bool
	bits  uint32
	steps []modeStep
}

// modeStep is one operator of a symbolic mode, for one of user, group and others.
type modeStep struct {
	shift, op uint32
	// rwx is limited by the umask if masked is set.
	rwx, special uint32
	masked       bool
	ifExecutable bool
	// copies holds the shifts of the classes whose present bits are wanted.
	copies []uint32
}

var classShift = map[rune]uint32{'u': 6, 'g': 3, 'o': 0}

// ExactMode is the Mode that sets these bits.
func ExactMode(bits uint32) Mode { return Mode{exact: true, bits: bits & 0o7777} }

// ParseMode reads a number (YAML has already read 0644 as octal), octal text or chmod's symbolic form.
func ParseMode(v value.Value) (Mode, error) {
	if v == nil || v == "" {
		return Mode{}, nil
	}
	text := strings.TrimSpace(value.String(v))
	bits, isNumber := v.(int64)
	if n, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 32); !isNumber && err == nil {
		bits, isNumber = int64(n), true
	}
	if isNumber {
		if bits < 0 || bits > 0o7777 {
			return Mode{}, fmt.Errorf("mode %s has more than permission bits; write it as text, such as \"0644\"", text)
		}
		return ExactMode(uint32(bits)), nil
	}
	var mode Mode
	for clause := range strings.SplitSeq(text, ",") {
		steps, ok := parseClause(clause)
		if !ok {
			return Mode{}, fmt.Errorf("mode must be in octal or symbolic form, such as \"0644\" or \"u=rw,go=r\", not %q", text)
		}
		mode.steps = append(mode.steps, steps...)
	}
	return mode, nil
}

func parseClause(clause string) (steps []modeStep, ok bool) {
	at := strings.IndexAny(clause, "+-=")
	if at < 0 {
		return nil, false
	}
	classes, rest := strings.ReplaceAll(clause[:at], "a", "ugo"), clause[at:]
	if classes == "" {
		classes = "ugo"
	}
	for rest != "" {
		op, tail := rest[0], strings.TrimLeft(rest[1:], "rwxXstugo")
		letters := rest[1 : len(rest)-len(tail)]
		if rest = tail; !strings.ContainsRune("+-=", rune(op)) {
			return nil, false
		}
		for _, class := range classes {
			shift, known := classShift[class]
			if !known {
				return nil, false
			}
			steps = append(steps, newStep(shift, op, letters, at == 0))
		}
	}
	return steps, true
}

func newStep(shift uint32, op byte, letters string, masked bool) modeStep {
	step := modeStep{shift: shift, op: uint32(op), masked: masked}
	for _, letter := range letters {
		switch letter {
		case 'r', 'w', 'x':
			step.rwx |= 4 >> strings.IndexRune("rwx", letter) << shift
		case 'X':
			step.ifExecutable = true
		case 's', 't':
			if (letter == 't') == (shift == 0) {
				step.special = step.specialBit()
			}
		default:
			step.copies = append(step.copies, classShift[letter])
		}
	}
	return step
}

func (s modeStep) specialBit() uint32 { return 0o1000 << (s.shift / 3) }

// IsZero reports whether no mode was given.
func (m Mode) IsZero() bool { return !m.exact && m.steps == nil }

// Apply returns the permissions that a file should have, given those it has.
func (m Mode) Apply(perm uint32, isDir bool, umask uint32) uint32 {
	if m.exact {
		return m.bits
	}
	for _, s := range m.steps {
		bits := s.rwx
		if s.masked {
			bits &^= umask
		}
		if bits |= s.special; s.ifExecutable && (isDir || perm&0o111 != 0) {
			bits |= 1 << s.shift
		}
		for _, from := range s.copies {
			bits |= perm >> from & 7 << s.shift
		}
		switch s.op {
		case '=':
			perm = perm&^(7<<s.shift|s.specialBit()) | bits
		case '+':
			perm |= bits
		default:
			perm &^= bits
		}
	}
	return perm
}

// script is Apply in shell arithmetic, on $m and with $kk_folder as 0 or 1, which saves a round trip.
func (m Mode) script() string {
	if m.exact {
		return fmt.Sprintf("m=%d\n", m.bits)
	}
	var script strings.Builder
	for _, s := range m.steps {
		bits := strconv.Itoa(int(s.rwx))
		if s.masked {
			bits += " & ~${kk_umask:=$(umask)}"
		}
		bits += fmt.Sprintf(" | %d", s.special)
		if s.ifExecutable {
			bits += fmt.Sprintf(" | (kk_folder || m & 73) << %d", s.shift)
		}
		for _, from := range s.copies {
			bits += fmt.Sprintf(" | (m >> %d & 7) << %d", from, s.shift)
		}
		switch s.op {
		case '=':
			fmt.Fprintf(&script, "m=$((m & ~%d | %s))\n", 7<<s.shift|s.specialBit(), bits)
		case '+':
			fmt.Fprintf(&script, "m=$((m | %s))\n", bits)
		default:
			fmt.Fprintf(&script, "m=$((m & ~(%s)))\n", bits)
		}
	}
	return script.String()
}
