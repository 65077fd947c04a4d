package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type iniArgs struct {
	Path           string     `arg:"path,dest" required:"true" doc:"The file."`
	Section        string     `arg:"section" doc:"The section. Without it, the lines before the first section are meant."`
	SectionHas     value.List `arg:"section_has_values" doc:"Mappings of option and value (or values), to tell sections of one name apart."`
	Option         string     `arg:"option" doc:"The option. With state=absent and no option, the section is removed."`
	Value          *string    `arg:"value" doc:"The option's value."`
	Values         []string   `arg:"values" doc:"Several values, a line each."`
	State          string     `arg:"state" choices:"present,absent" default:"present" doc:"Whether the option should be there."`
	Exclusive      bool       `arg:"exclusive" default:"true" doc:"The option's lines with other values are replaced or removed too."`
	NoExtraSpaces  bool       `arg:"no_extra_spaces" doc:"Write no spaces around the equals sign."`
	IgnoreSpaces   bool       `arg:"ignore_spaces" doc:"Leave a line that differs only in those spaces."`
	AllowNoValue   bool       `arg:"allow_no_value" doc:"Allow an option that is just a name."`
	ModifyInactive bool       `arg:"modify_inactive_option" default:"true" doc:"Reuse a line on which the option is commented out."`
	Create         bool       `arg:"create" default:"true" doc:"Make the file and its folders if they are missing."`
	Follow         bool       `arg:"follow" doc:"If path is a link, write to its target instead of replacing it."`
	Backup         bool       `arg:"backup" doc:"Keep the old content beside the file, under a dated name."`
	remote.Attributes

	conditions []iniCondition
}

// iniCondition is met by a section that gives option one of values, or any value if there are none.
type iniCondition struct {
	option string
	values []string
}

func runIniFile(ctx context.Context, t *module.Task, a *iniArgs) (module.Result, error) {
	if err := a.prepare(); err != nil {
		return module.Result{}, err
	}
	file := Edited{Path: a.Path, Safeguards: Safeguards{Backup: a.Backup}, Attributes: a.Attributes}
	msg := "OK"
	result, err := file.edit(ctx, t, textEdit{create: a.Create, anyNewline: true, replaceLink: !a.Follow, backupKey: "backup_file", noun: "Destination",
		change: func(text string) (edited, _ string, _ error) {
			edited, msg = a.apply(text)
			return edited, msg, nil
		}})
	if err == nil && !result.Failed {
		result.Msg = msg
		result.Data.Update(value.NewMap("msg", msg, "path", file.Path))
		file.after.Describe(result.Data)
	}
	return result, err
}

func (a *iniArgs) prepare() error {
	switch {
	case a.Value != nil && a.Values != nil:
		return errors.New("value and values are mutually exclusive")
	case a.Value != nil:
		a.Values = []string{*a.Value}
	case a.State == "present" && !a.AllowNoValue && len(a.Values) == 0:
		return errors.New("value or values is required with state=present, unless allow_no_value is true")
	}
	var unique []string
	for _, v := range a.Values {
		if !slices.Contains(unique, v) {
			unique = append(unique, v)
		}
	}
	a.Values = unique
	for _, item := range a.SectionHas {
		m, _ := item.(*value.Map)
		known := slices.DeleteFunc(m.Names(), func(name string) bool { return name != "option" && name != "value" && name != "values" })
		if !m.Has("option") || len(known) != m.Len() || m.Len() > 2 {
			return fmt.Errorf("section_has_values: %s is not a mapping of option and either value or values", value.Repr(item))
		}
		condition := iniCondition{option: value.String(m.At("option"))}
		if m.At("value") != nil {
			condition.values = []string{value.String(m.At("value"))}
		} else if m.At("values") != nil {
			var err error
			if condition.values, err = value.ToStrings(m.At("values")); err != nil {
				return fmt.Errorf("section_has_values: %w", err)
			}
		}
		a.conditions = append(a.conditions, condition)
	}
	return nil
}

// iniSetting reads a line as a setting of option. One that is commented out is not active.
func iniSetting(line, option string) (val string, active, ok bool) {
	const blank = " \t"
	rest := strings.TrimLeft(strings.TrimSuffix(line, "\n"), blank)
	if active = !strings.HasPrefix(rest, "#") && !strings.HasPrefix(rest, ";"); !active {
		rest = strings.TrimLeft(rest[1:], blank)
	}
	if rest, ok = strings.CutPrefix(rest, option); !ok {
		return "", false, false
	}
	rest = strings.TrimLeft(rest, blank)
	val, assigned := strings.CutPrefix(rest, "=")
	return strings.TrimLeft(val, blank), active, assigned || rest == ""
}

func (a *iniArgs) line(option, val string) string {
	if a.NoExtraSpaces {
		return option + "=" + val + "\n"
	}
	return option + " = " + val + "\n"
}

// findSection returns the lines of the section, with its heading. ok is false if there is none.
func (a *iniArgs) findSection(lines []string) (start, end int, ok bool) {
	heading := func(line string) bool { return strings.HasPrefix(line, "[") }
	for start = -1; start < len(lines); start = end {
		if end = start + 1 + slices.IndexFunc(lines[start+1:], heading); end == start {
			end = len(lines)
		}
		named := start < 0 && a.Section == ""
		if start >= 0 && a.Section != "" {
			rest, has := strings.CutPrefix(strings.TrimLeft(lines[start][1:], " \t"), strings.TrimSpace(a.Section))
			named = has && strings.HasPrefix(strings.TrimLeft(rest, " \t"), "]")
		}
		if body := lines[max(start, 0):end]; named && !slices.ContainsFunc(a.conditions, func(c iniCondition) bool { return !c.metBy(body) }) {
			return max(start, 0), end, true
		}
	}
	return 0, 0, false
}

func (c iniCondition) metBy(lines []string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		val, _, ok := iniSetting(line, c.option)
		return ok && (len(c.values) == 0 || slices.Contains(c.values, val))
	})
}

func (a *iniArgs) apply(text string) (edited, msg string) {
	bare := strings.TrimPrefix(text, "\ufeff")
	// As in Ansible, a new file starts with a blank line.
	lines := splitLines(strings.TrimSuffix(bare, "\n") + "\n")
	start, end, found := a.findSection(lines)
	section, msg := slices.Clone(lines[start:end]), "OK"
	switch {
	case !found && a.State == "present":
		start, end = len(lines), len(lines)
		section, msg = a.newSection()
	case a.State == "present" && a.Option != "":
		section, msg = a.setOption(section)
	case a.State == "absent" && a.Option == "" && found:
		section, msg = nil, "section removed"
	case a.State == "absent":
		section = slices.DeleteFunc(section, func(line string) bool {
			val, active, ok := iniSetting(line, a.Option)
			return ok && active && (a.Exclusive || slices.Contains(a.Values, val))
		})
		if len(section) < end-start {
			msg = "option changed"
		}
	}
	if edited = strings.Join(slices.Replace(lines, start, end, section...), ""); edited == bare || bare == "" && edited == "\n" {
		return text, "OK"
	}
	return edited, msg
}

func (a *iniArgs) newSection() (lines []string, msg string) {
	lines = []string{"[" + a.Section + "]\n"}
	for _, c := range a.conditions {
		if c.option == a.Option {
			continue
		}
		for _, val := range c.values {
			lines = append(lines, a.line(c.option, val))
		}
		if len(c.values) == 0 && a.AllowNoValue {
			lines = append(lines, c.option+"\n")
		}
	}
	if a.Option == "" {
		return lines, "only section added"
	}
	for _, val := range a.Values {
		lines = append(lines, a.line(a.Option, val))
	}
	if len(a.Values) == 0 {
		lines = append(lines, a.Option+"\n")
	}
	return lines, "section and option added"
}

// setOption gives each wanted value the line that has it already, else one of
// the option's other lines if exclusive, else a new line after the last setting.
func (a *iniArgs) setOption(section []string) ([]string, string) {
	missing, msg := slices.Clone(a.Values), "OK"
	needsName := len(missing) == 0
	var spare []int
	for i, line := range section {
		val, active, ok := iniSetting(line, a.Option)
		if !ok || !active && !a.ModifyInactive {
			continue
		}
		wanted := a.line(a.Option, val)
		switch at := slices.Index(missing, val); {
		case at >= 0:
			if missing = slices.Delete(missing, at, at+1); val == "" && a.AllowNoValue {
				wanted = a.Option + "\n"
			}
		case needsName:
			wanted, needsName, active = a.Option+"\n", false, active && val == ""
		default:
			spare = append(spare, i)
			continue
		}
		if line != wanted && (!a.IgnoreSpaces || !active) {
			section[i], msg = wanted, "option changed"
		}
	}
	for _, i := range spare {
		if a.Exclusive && !a.AllowNoValue {
			if section[i], msg = "", "option changed"; len(missing) > 0 {
				section[i], missing = a.line(a.Option, missing[0]), missing[1:]
			}
		}
	}
	var added []string
	for _, val := range missing {
		added = append(added, a.line(a.Option, val))
	}
	if needsName {
		added = append(added, a.Option+"\n")
	}
	if len(added) == 0 {
		return section, msg
	}
	last, _ := findLine(section, false, func(line string) (bool, error) {
		line = strings.TrimSpace(line)
		return line != "" && line[0] != '#' && line[0] != ';', nil
	})
	return slices.Insert(section, last+1, added...), "option added"
}
