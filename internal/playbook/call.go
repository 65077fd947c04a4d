package playbook

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/kv"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/catalog"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// commandOptions are the only key=value words that are taken out of a command line.
var commandOptions = []string{"creates", "removes", "chdir", "executable", "stdin", "stdin_add_newline", "strip_empty_ends"}

// call finds a task's module among its keys, and gathers the arguments from their several forms.
func (p *parser) call(m *value.Map, scope *Scope) *Call {
	var actions, unknown []string
	for key := range m.All() {
		switch name := value.String(key); {
		case name == "action" || name == "local_action" || catalog.Find(name) != nil:
			actions = append(actions, name)
		case !slices.Contains(taskKeywords, name) && !isLoopKeyword(name):
			unknown = append(unknown, name)
		}
	}
	if len(actions) == 0 && len(unknown) == 1 && p.meansModule(unknown[0], scope) {
		actions, unknown = unknown, nil
	}
	for _, name := range unknown {
		p.unknownKey(m, name, actions)
	}
	switch {
	case len(actions) > 1:
		p.errorf(m.KeyPos(actions[1]), "a task can call only one module, and this has both %s and %s%s",
			actions[0], actions[1], indentationHint(actions[1], actions[:1]))
		return nil
	case len(actions) == 0:
		if len(unknown) == 0 {
			p.errorf(m.Pos, "this task calls no module")
		}
		return nil
	}

	key, pos := actions[0], m.KeyPos(actions[0])
	call, given := &Call{Action: key, Args: &value.Map{Pos: pos}}, []value.Value{m.At(key)}
	if key == "action" || key == "local_action" {
		call.Action, given = splitAction(m.At(key), pos)
	}
	if name, literal := call.Action.(string); literal {
		if call.Module = catalog.Find(name); call.Module == nil {
			return p.unknownModule(call, pos, scope)
		}
	} else if _, later := call.Action.(value.Template); !later {
		p.errorf(pos, "`%s` must name a module", key)
		return nil
	}
	p.checkTemplates(call.Action)
	p.addArgs(call, m.At("args"), m.KeyPos("args"))
	for _, args := range given {
		p.addArgs(call, args, pos)
	}
	return call
}

// splitAction takes the module's name off the value of action or local_action.
func splitAction(given value.Value, pos value.Pos) (action value.Value, args []value.Value) {
	if m, ok := given.(*value.Map); ok {
		rest := m.Clone()
		rest.Delete("module")
		if nested, ok := rest.At("args").(*value.Map); ok {
			rest.Delete("args")
			rest.Update(nested)
		}
		if m.At("module") == nil || isScalar(m.At("module")) != nil {
			return nil, nil
		}
		action, inline := splitAction(m.At("module"), pos)
		return action, append([]value.Value{rest}, inline...)
	}
	text := strings.TrimSpace(value.String(given))
	end := strings.IndexAny(text+" ", " \t\n")
	if closing := strings.Index(text, "}}"); strings.HasPrefix(text, "{{") && closing > 0 {
		end = closing + 2
	}
	if _, authored := given.(value.Template); !authored {
		return text[:end], []value.Value{strings.TrimSpace(text[end:])}
	}
	return value.Authored(text[:end], pos), []value.Value{value.Authored(strings.TrimSpace(text[end:]), pos)}
}

func (p *parser) addArgs(call *Call, given value.Value, pos value.Pos) {
	switch given := given.(type) {
	case nil:
	case *value.Map:
		for key, v := range given.All() {
			call.Args.SetAt(key, v, given.KeyPos(key).Line)
		}
	case value.List, value.Deferred:
		p.errorf(pos, "the arguments of %s must be a mapping or key=value text", value.String(call.Action))
	default:
		p.addText(call, given, pos)
	}
}

func (p *parser) addText(call *Call, given value.Value, pos value.Pos) {
	var isKey func(string) bool
	freeForm := ""
	if call.Module != nil {
		if freeForm = call.Module.FreeForm; freeForm == "cmd" {
			isKey = func(name string) bool { return slices.Contains(commandOptions, name) }
		}
	}
	// Text marked !unsafe has template syntax and yet is a string. Its parts must stay strings.
	parse, authored := kv.ParseData, func(text string, _ value.Pos) value.Value { return text }
	if template, ok := given.(value.Template); ok {
		parse, authored, pos = kv.Parse, value.Authored, template.Pos
	}
	pairs, text, err := parse(value.String(given), pos, isKey)
	if err != nil {
		p.report(pos, err)
		return
	}
	for key, v := range pairs.All() {
		call.Args.SetAt(key, v, pos.Line)
	}
	if strings.TrimSpace(text) == "" {
		return
	}
	if freeForm != "cmd" {
		text = strings.TrimSpace(text)
	}
	switch rest := authored(text, pos); {
	case freeForm != "":
		call.Args.SetAt(freeForm, rest, pos.Line)
	case rest != value.Value(text):
		call.Spread = append(call.Spread, rest)
	default:
		p.errorf(pos, "%s takes key=value arguments, and %q is not one", value.String(call.Action), text)
	}
}

// meansModule tells a module that kk lacks from a misspelt keyword.
func (p *parser) meansModule(name string, scope *Scope) bool {
	return catalog.Foreign(name) || p.pythonModule(name, scope) != "" ||
		!slices.Contains(taskKeywords, suggest.Nearest(name, slices.Concat(taskKeywords, catalog.Names())))
}

func (p *parser) unknownKey(m *value.Map, name string, actions []string) {
	hint := indentationHint(name, actions)
	if hint == "" {
		candidates := slices.Concat(taskKeywords, []string{"block", "with_items"})
		if len(actions) == 0 {
			candidates = append(candidates, catalog.Names()...)
		}
		hint = keywordHint(name, candidates)
	}
	p.errorf(m.KeyPos(name), "%q is neither a task keyword nor a module%s", name, hint)
}

func indentationHint(name string, actions []string) string {
	for _, action := range actions {
		if m := catalog.Find(action); m != nil && m.Arg(name) != nil {
			return fmt.Sprintf("; indent it to make it an argument of %s", action)
		}
	}
	return ""
}

// unknownModule lets a role that serves many systems run on those for which kk has the modules.
func (p *parser) unknownModule(call *Call, pos value.Pos, scope *Scope) *Call {
	name := value.String(call.Action)
	_, err := FindModule(name)
	own := p.pythonModule(name, scope)
	if own != "" {
		err = fmt.Errorf("%q is the Python module %s, which kk cannot run", name, own)
	}
	if scope.conditional && (own != "" || catalog.Foreign(name)) {
		p.warn(pos, fmt.Errorf("%w; the task fails if its condition holds", err))
		return call
	}
	p.report(pos, err)
	return nil
}

// pythonModule returns the file in a project's own library that holds a module, or "".
func (p *parser) pythonModule(name string, scope *Scope) string {
	dirs := []string{scope.Play.Dir}
	for role := scope.Role; role != nil; role = role.Parent {
		dirs = append(dirs, role.Path)
	}
	for _, dir := range dirs {
		for _, file := range []string{name + ".py", name} {
			path := filepath.Join(dir, "library", file)
			if _, err := p.Reader.Files.Stat(path); err == nil {
				p.needs = append(p.needs, path)
				return path
			}
		}
	}
	return ""
}

// FindModule returns the module with this name, or an error that suggests one.
func FindModule(name string) (*module.Module, error) {
	if m := catalog.Find(name); m != nil {
		return m, nil
	}
	if catalog.Foreign(name) {
		return nil, fmt.Errorf("kk has no module %q; `kk doc` lists the ones it has", name)
	}
	hint := keywordHint(syntax.ShortName(name), catalog.Names())
	if hint == "" {
		hint = "; `kk doc` lists the modules"
	}
	return nil, fmt.Errorf("there is no module %q%s", name, hint)
}
