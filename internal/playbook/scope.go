package playbook

import (
	"path/filepath"
	"slices"

	"kk.dev/kk/internal/value"
)

// Setting is a keyword whose innermost value wins.
type Setting int

// The settings.
const (
	AnyErrorsFatal Setting = iota
	Become
	BecomeExe
	BecomeFlags
	BecomeMethod
	BecomeUser
	CheckMode
	Connection
	DelegateFacts
	DelegateTo
	Diff
	IgnoreErrors
	IgnoreUnreachable
	NoLog
	Notify
	Port
	RemoteUser
	RunOnce
	Throttle
	Timeout
	settingCount
)

var settings = [settingCount]struct {
	keyword string
	check   func(value.Value) error
}{
	AnyErrorsFatal: {"any_errors_fatal", isBool}, Become: {"become", isBool}, BecomeExe: {"become_exe", isScalar},
	BecomeFlags: {"become_flags", isScalar}, BecomeMethod: {"become_method", isScalar}, BecomeUser: {"become_user", isScalar},
	CheckMode: {"check_mode", isBool}, Connection: {"connection", isConnection}, DelegateFacts: {"delegate_facts", isBool},
	DelegateTo: {"delegate_to", isScalar}, Diff: {"diff", isBool}, IgnoreErrors: {"ignore_errors", isBool},
	IgnoreUnreachable: {"ignore_unreachable", isBool}, NoLog: {"no_log", isBool}, Notify: {"notify", isNames},
	Port: {"port", isInt}, RemoteUser: {"remote_user", isScalar}, RunOnce: {"run_once", isBool},
	Throttle: {"throttle", isInt}, Timeout: {"timeout", isInt},
}

func (s Setting) String() string { return settings[s].keyword }

// Overriding is a setting whose template may give omit, and so leave the outer value standing.
type Overriding struct {
	Own   value.Template
	Outer value.Value
}

// Scope is everything that applies to a task from its own keywords and from those around it.
// Lists run from the outermost to the innermost. A Scope does not change once it is made.
type Scope struct {
	Play *Play
	Role *Role
	// Settings holds nil for what is not set.
	Settings                    [settingCount]value.Value
	When                        []Condition
	Tags                        []string
	Environment, ModuleDefaults []value.Value
	// The layers of variables, from the weakest to the strongest.
	RoleDefaults, RoleVars, Vars, Params *value.Map

	// includeVars are those of the include_role or import_role being read, which tell one use of a role from another.
	includeVars *value.Map
	// files are the task files being read, outermost first.
	files []string
	// collections are those in which a role's short name is looked for.
	collections []string
	// conditional: some `when` may keep the task from running. rescued: a rescue section takes its failure.
	conditional, rescued bool
	handlers             bool
}

// SearchPath lists the folders that a task's relative file names start from.
func (t *Task) SearchPath() []string {
	var dirs []string
	for role := t.Scope.Role; role != nil; role = role.Parent {
		dirs = append(dirs, role.Path)
	}
	for _, dir := range []string{filepath.Dir(t.Pos.File), t.Scope.Play.Dir} {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// scopeKeywords are allowed on plays, roles, blocks and tasks alike, with the settings.
var scopeKeywords = func() []string {
	keywords := []string{"name", "when", "tags", "vars", "environment", "module_defaults", "collections", "debugger"}
	for _, setting := range settings {
		keywords = append(keywords, setting.keyword)
	}
	return keywords
}()

// enter returns the scope inside something that has these keywords.
func (p *parser) enter(outer *Scope, keywords *value.Map) *Scope {
	s := *outer
	for setting, spec := range settings {
		if v := p.keyword(keywords, spec.keyword, spec.check); v != nil {
			if template, ok := v.(value.Template); ok && s.Settings[setting] != nil && Setting(setting) != DelegateTo {
				v = Overriding{Own: template, Outer: s.Settings[setting]}
			}
			s.Settings[setting] = v
		}
	}
	if when := p.conditions(keywords, "when"); len(when) > 0 {
		s.When, s.conditional = slices.Concat(s.When, when), true
	}
	if v := p.keyword(keywords, "environment", isEnvironment); v != nil {
		s.Environment = slices.Concat(s.Environment, value.AsList(v))
	}
	if v := p.keyword(keywords, "module_defaults", isEnvironment); v != nil {
		p.checkModuleDefaults(value.AsList(v))
		s.ModuleDefaults = slices.Concat(s.ModuleDefaults, value.AsList(v))
	}
	if names, _ := value.ToStrings(value.AsList(p.keyword(keywords, "collections", isNames))); len(names) > 0 {
		s.collections = slices.Concat(names, s.collections)
	}
	s.Vars = over(s.Vars, p.vars(keywords))
	s.Tags = slices.Concat(s.Tags, p.tags(&s, keywords))
	if v := keywords.At("debugger"); v != nil && v != "never" {
		p.errorf(keywords.KeyPos("debugger"), "kk has no task debugger; remove `debugger`, and use `kk resume` to retry a failed task")
	}
	return &s
}

func (p *parser) vars(keywords *value.Map) *value.Map {
	vars, _ := p.keyword(keywords, "vars", isMapping).(*value.Map)
	for name := range vars.All() {
		p.report(vars.KeyPos(name), value.CheckName(name))
	}
	return vars
}

// over returns base with top laid over it. Neither is changed.
func over(base, top *value.Map) *value.Map {
	if top.Len() == 0 {
		return base
	}
	if base.Len() == 0 {
		return top
	}
	merged := base.Clone()
	merged.Update(top)
	return merged
}
