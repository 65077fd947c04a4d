package engine

import (
	"context"
	"errors"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/lookup"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
)

var _ control.Run = (*step)(nil)

func (s *step) Files() source.FS        { return s.reader.Files }
func (s *step) Reader() yamlfile.Reader { return s.reader }
func (s *step) BaseDir() string         { return s.spec.Dir }
func (s *step) Verbosity() int          { return s.Options.Verbosity }

func (s *step) Find(subfolder, name string) (string, error) {
	path, err := lookup.Find(s.reader.Files, s.task.SearchPath(), subfolder, name)
	if err != nil {
		err = missingSource{err}
	}
	return path, err
}

// missingSource is a file of the author's that a task names, and that is not there.
type missingSource struct{ error }

func (m missingSource) Unwrap() error { return m.error }

// inSources reports whether a module's error lies in the author's files. Playbooks try
// include_vars on files that may be missing, so its errors never count.
func (x *execution) inSources(err error) bool {
	return !x.task.Is("include_vars") && (errors.As(err, new(missingSource)) || errors.As(err, new(*value.Error)))
}

func (s *step) FindTasks(name string) (string, error) {
	path, err := s.loader.FindTasks(s.task, name)
	if err == nil {
		err = s.loader.CheckTasks(path)
	}
	return path, err
}

func (s *step) CheckRole(use control.RoleUse) error { return s.loader.CheckRole(s.task, use) }

func (s *step) Resolve(raw value.Value) (value.Value, error) { return s.env.Resolve(raw) }

func (s *step) Eval(expression string) (value.Value, error) {
	return s.env.Eval(expression, s.task.Pos)
}

func (s *step) Condition(raw value.Value) (bool, error) { return s.conditionOf(raw, s.task.Pos, true) }

func (s *step) Var(name string) (value.Value, bool, error) {
	raw, ok, err := s.Lookup(name)
	if !ok || err != nil {
		return nil, false, err
	}
	v, err := s.env.Resolve(raw)
	if v == jinja.Omit {
		return nil, false, nil
	}
	return v, err == nil, err
}

func (s *step) Ask(ctx context.Context, prompt string, echo bool) (string, bool, error) {
	if s.Hosts.Ask == nil {
		return "", false, nil
	}
	answer, ok, err := s.Hosts.Ask(ctx, s.reporter.secrets.mask(prompt), echo)
	if !echo {
		s.reporter.secrets.add(answer)
	}
	return answer, ok, err
}

func (s *step) HostVar(name, variable string) (value.Value, bool) {
	vars, _ := s.inventoryVars(name)
	return vars.Get(variable)
}

func (s *step) Groups(name string) ([]string, bool) {
	return s.Inventory.GroupNames(name), s.Inventory.Has(name)
}

func (s *step) Affect(kind control.EffectKind, data *value.Map) {
	e := effect{kind: kind, data: data}
	if s.call.delegateFacts {
		e.host = s.call.delegate
	}
	s.effects = append(s.effects, e)
}
