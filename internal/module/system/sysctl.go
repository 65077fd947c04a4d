package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var sysctlSpec = module.Spec{
	Name: "sysctl", Aliases: []string{"ansible.posix.sysctl"}, Check: true,
	Summary: "Keep a kernel setting in a file, and in the running kernel.",
	Notes: "It uses /proc/sys, so the host needs no sysctl program, and it writes only values that differ, so a read-only setting that is right is no error. " +
		"Run on Debian 12, with `net.*` settings.",
	Example: `- sysctl:
    name: net.ipv4.ip_forward
    value: 1
    sysctl_file: /etc/sysctl.d/90-forward.conf`,
}

type sysctlArgs struct {
	Name         string `arg:"name,key" required:"true" doc:"The setting, with dots."`
	Value        string `arg:"value,val" doc:"Its value. A boolean is 1 or 0."`
	State        string `arg:"state" choices:"present,absent" default:"present" doc:"Whether it is in the file."`
	File         string `arg:"sysctl_file" default:"/etc/sysctl.conf" doc:"The file."`
	Reload       bool   `arg:"reload" default:"true" doc:"Apply the whole file after a change."`
	Set          bool   `arg:"sysctl_set" doc:"Apply this setting, even without reload."`
	IgnoreErrors bool   `arg:"ignoreerrors" doc:"Pass over settings that the kernel does not have."`
}

// setting is a line of a sysctl file. An optional one starts with a dash.
type setting struct {
	name, value string
	optional    bool
}

func parseSetting(line string) (s setting, ok bool) {
	name, v, ok := strings.Cut(strings.TrimSpace(line), "=")
	if !ok || name == "" || name[0] == '#' || name[0] == ';' {
		return s, false
	}
	name, s.optional = strings.CutPrefix(name, "-")
	s.name, s.value = strings.TrimSpace(name), squeeze(v)
	return s, true
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// path is the setting's file. In a dotted name, a slash stands for a dot in an interface's name.
func (s setting) path() string {
	if i := strings.IndexAny(s.name, "./"); i >= 0 && s.name[i] == '/' {
		return "/proc/sys/" + s.name
	}
	return "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(s.name)
}

// glob is path as a shell word in which only * is special.
func (s setting) glob() string { return strings.ReplaceAll(host.Quote(s.path()), "*", "'*'") }

func (s setting) valid() bool {
	return !strings.ContainsAny(s.name, "=#; \t") && !slices.Contains(strings.Split(s.path(), "/"), "..")
}

// withSetting returns the file's lines with the setting in or out.
func withSetting(old []string, wanted setting, present bool) (lines []string) {
	done := !present
	for _, line := range old {
		has, ok := parseSetting(line)
		switch {
		case !ok || has.path() != wanted.path():
		case done:
			continue
		case has.value != wanted.value:
			line, done = wanted.name+"="+wanted.value, true
		default:
			done = true
		}
		lines = append(lines, line)
	}
	if !done {
		lines = append(lines, wanted.name+"="+wanted.value)
	}
	return lines
}

func runSysctl(ctx context.Context, task *module.Task, a *sysctlArgs) (module.Result, error) {
	wanted, present := setting{name: strings.TrimSpace(a.Name), value: squeeze(a.Value)}, a.State == "present"
	if err := errors.Join(tool.Word("name", wanted.name), tool.OneLine("value", strings.TrimSpace(a.Value)), remote.Expand(ctx, task, &a.File)); err != nil {
		return module.Result{}, err
	}
	if !wanted.valid() {
		return module.Result{}, fmt.Errorf("%q is not the name of a kernel setting", a.Name)
	}
	if present && wanted.value == "" {
		return module.Result{}, errors.New(`sysctl needs the argument "value"`)
	}
	if truth, err := value.ToBool(wanted.value); err == nil {
		wanted.value = map[bool]string{true: "1", false: "0"}[truth]
	}
	var lines []string
	written, err := tool.Edit(ctx, task, a.File, false, func(old string) (string, error) {
		if lines = withSetting(tool.Lines(old), wanted, present); slices.Equal(lines, tool.Lines(old)) {
			return old, nil
		}
		return tool.Text(lines), nil
	})
	result := module.Result{Changed: written.Changed, Diffs: written.Diffs}
	if err != nil || !a.Reload && !a.Set {
		return result, err
	}
	if present && !result.Changed {
		out, err := tool.Run(ctx, task, "for f in "+wanted.glob()+`; do [ ! -e "$f" ] || cat "$f"; done`)
		if err != nil {
			return result, err
		}
		live := tool.Lines(out.Stdout)
		result.Changed = len(live) == 0 && !a.IgnoreErrors || slices.ContainsFunc(live, func(v string) bool { return squeeze(v) != wanted.value })
	}
	if task.Check || !result.Changed || !a.Reload && !present {
		return result, nil
	}
	if !a.Reload {
		lines = withSetting(nil, wanted, true)
	}
	return result, tool.Do(ctx, task, "apply "+a.File, applyScript(lines, a.IgnoreErrors))
}

const putFunction = `code=0
put() { v=$1 lenient=$2 optional=$3; shift 3
  for f; do
    if [ ! -e "$f" ]; then $lenient || $optional || { echo "the kernel has no $f" >&2; code=1; }
    elif [ "$(tr -s '\t' ' ' 2>/dev/null <"$f")" != "$v" ]; then
      printf '%s\n' "$v" >"$f" || $optional || { echo "the kernel refused $v for $f" >&2; code=1; }
    fi
  done
}
`

func applyScript(lines []string, lenient bool) string {
	var script strings.Builder
	for _, line := range lines {
		if s, ok := parseSetting(line); ok && s.valid() {
			script.WriteString(remote.Argv("put", s.value, strconv.FormatBool(lenient), strconv.FormatBool(s.optional)) + " " + s.glob() + "\n")
		}
	}
	return putFunction + script.String() + "exit $code"
}
