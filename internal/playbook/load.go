package playbook

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/lookup"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
)

// maxDepth bounds how deeply files and roles may include one another.
const maxDepth = 500

// Loader reads playbooks, and later the files that they include. It is safe for concurrent use.
type Loader struct {
	Reader yamlfile.Reader
	// These are searched for roles after the folders roles and collections beside the playbook.
	RolesPath, CollectionsPath []string
	// ExtraVars may be used in the names of imports.
	ExtraVars *value.Map

	mu    sync.Mutex
	files map[string]value.Value
	// roles maps roleFiles to *roleData.
	roles sync.Map
}

// parser is one use of a Loader. It goes on after a mistake, to report them all.
type parser struct {
	*Loader
	ctx context.Context
	findings
	// additions collects what the roles being read bring to their play.
	additions *Additions
	// previewed is nil when includes are not looked into, as the playbook's own load did that.
	previewed map[string]bool
	needs     []string
}

// Load reads the playbooks at these absolute paths. Its error holds every mistake, one a line.
func (l *Loader) Load(ctx context.Context, paths []string) (*Playbook, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &parser{Loader: l, ctx: ctx, previewed: map[string]bool{}}
	p.checkTemplates(l.ExtraVars)
	book := &Playbook{}
	for _, path := range paths {
		for _, play := range p.playbook(path, value.Pos{}, &Scope{}) {
			play.File = path
			book.Plays = append(book.Plays, play)
		}
	}
	book.Warnings, book.needs = p.warnings, p.needs
	return book, errors.Join(p.mistakes...)
}

// read returns the list in a file that was named at from.
func (p *parser) read(path string, from value.Pos, of string) value.List {
	content, err := p.content(path)
	if err == nil {
		err = checkList(content, path, of)
	}
	p.report(from, err)
	list, _ := content.(value.List)
	return list
}

// content needs mu.
func (l *Loader) content(path string) (value.Value, error) {
	if content, ok := l.files[path]; ok {
		return content, nil
	}
	content, err := l.Reader.Read(path)
	if err != nil {
		return nil, err
	}
	if l.files == nil {
		l.files = map[string]value.Value{}
	}
	l.files[path] = content
	return content, nil
}

func checkList(content value.Value, path, of string) error {
	if _, ok := content.(value.List); ok || content == nil {
		return nil
	}
	return value.Errorf(value.Pos{File: path, Line: 1}, "this file must be a list of %s, each starting with `- `", of)
}

var importPlaybookKeywords = []string{"name", "vars", "tags", "when"}

// playbook reads a file of plays. imported carries the keywords of the imports that led to it.
func (p *parser) playbook(path string, from value.Pos, imported *Scope) []*Play {
	if slices.Contains(imported.files, path) {
		p.errorf(from, "%s imports itself", path)
		return nil
	}
	inside := *imported
	inside.files = slices.Concat(imported.files, []string{path})
	p.needProject(filepath.Dir(path))

	before := len(p.mistakes)
	entries := p.read(path, from, "plays")
	if len(entries) == 0 && len(p.mistakes) == before {
		p.errorf(value.Pos{File: path}, "this playbook has no plays")
	}
	var plays []*Play
	for _, entry := range entries {
		m, ok := entry.(*value.Map)
		if !ok {
			p.errorf(value.Pos{File: path}, "a play must be a mapping, not %s", value.Repr(entry))
			continue
		}
		i := slices.IndexFunc(m.Names(), func(name string) bool { return syntax.ShortName(name) == "import_playbook" })
		if i < 0 {
			plays = append(plays, p.play(m, &inside))
			continue
		}
		key := m.Names()[i]
		p.allow(m, "import_playbook", append(slices.Clone(importPlaybookKeywords), key))
		scope := p.enter(&inside, m)
		if name, ok := p.static(scope, m.At(key), m.KeyPos(key)); ok {
			plays = append(plays, p.playbook(absolute(filepath.Dir(path), name), m.KeyPos(key), scope)...)
		}
	}
	return plays
}

// StaticEnv renders what must be known before the run starts, from the variables that need no host.
func (l *Loader) StaticEnv(ctx context.Context, play *Play) *jinja.Env {
	return l.staticEnv(ctx, play.scope)
}

func (l *Loader) staticEnv(ctx context.Context, s *Scope) *jinja.Env {
	dir, vars := filepath.Dir(s.files[0]), s.RoleDefaults
	if s.Play != nil {
		dir, vars = s.Play.Dir, over(vars, s.Play.Vars)
		for _, name := range s.Play.VarsFiles {
			if name, ok := name.(string); ok {
				// A file that cannot be read is reported with its play.
				fromFile, _ := l.ReadVarsFile(s.Play, name)
				vars = over(vars, fromFile)
			}
		}
	}
	magic := value.NewMap("playbook_dir", dir)
	if s.Role != nil {
		magic.Update(value.NewMap("role_path", s.Role.Path, "role_name", s.Role.Name))
	}
	for _, layer := range []*value.Map{s.RoleVars, s.Vars, s.Params, l.ExtraVars, magic} {
		vars = over(vars, layer)
	}
	env := &jinja.Env{Vars: mapVars{vars}}
	env.Lookup = func(name string, terms value.List, options *value.Map) (value.List, error) {
		if !slices.Contains([]string{"env", "first_found", "vars"}, name) {
			return nil, errors.New("the " + name + " lookup cannot be used before the run starts")
		}
		return lookup.Run(ctx, &lookup.Context{Files: l.Reader.Files, SearchPath: []string{dir}, BaseDir: dir, Env: env}, name, terms, options)
	}
	return env
}

// ReadVarsFile reads an entry of a play's vars_files. A missing one wraps fs.ErrNotExist.
func (l *Loader) ReadVarsFile(play *Play, name string) (*value.Map, error) {
	path, err := lookup.Find(l.Reader.Files, []string{play.Dir}, "vars", name)
	if err != nil {
		return nil, notFound{err}
	}
	return l.Reader.ReadVars(path)
}

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == fs.ErrNotExist }

// static renders the name of something imported.
func (p *parser) static(s *Scope, raw value.Value, pos value.Pos) (string, bool) {
	v := raw
	if !value.IsPlain(raw) {
		var err error
		if v, err = p.staticEnv(p.ctx, s).Resolve(raw); err != nil {
			p.errorf(pos, "%w (imports and roles are read before the run, without host variables or facts; "+
				"include_tasks and include_role are read when reached)", withoutPlace(err))
			return "", false
		}
	}
	if v == nil || v == "" || isScalar(v) != nil {
		p.errorf(pos, "a name is needed here, not %s", value.Repr(v))
		return "", false
	}
	return value.String(v), true
}

type mapVars struct{ vars *value.Map }

func (m mapVars) Keys() []string { return m.vars.Names() }

func (m mapVars) Lookup(name string) (value.Value, bool, error) {
	v, ok := m.vars.Get(name)
	return v, ok, nil
}

func absolute(dir, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}
