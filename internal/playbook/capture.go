package playbook

import (
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/lookup"
	"kk.dev/kk/internal/value"
)

// A playbook may lie in a home folder, so the whole of its folder is not taken: only
// Ansible's usual subfolders, files of the usual kinds, and whatever its tasks name.
var (
	projectFolders    = []string{"tasks", "handlers", "templates", "files", "vars", "group_vars", "host_vars"}
	projectExtensions = []string{".yml", ".yaml", ".j2"}
)

// Capture gives add the files and folders that a run may read beyond those that Load read.
// Some of them may not exist.
func (b *Playbook) Capture(add func(path string) error) error {
	for _, path := range slices.Compact(slices.Sorted(slices.Values(b.needs))) {
		if err := add(path); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) needProject(dir string) {
	for _, folder := range projectFolders {
		p.needs = append(p.needs, filepath.Join(dir, folder))
	}
	entries, _ := p.Reader.Files.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(projectExtensions, filepath.Ext(entry.Name())) {
			p.needs = append(p.needs, filepath.Join(dir, entry.Name()))
		}
	}
}

// ownDirs drops the prefixes that name folders which are searched anyway.
var ownDirs = strings.NewReplacer("{{ playbook_dir }}/", "", "{{playbook_dir}}/", "", "{{ role_path }}/", "", "{{role_path}}/", "")

// needNamed notes the file that a task names or, if the name is a template, the folder that it starts with.
func (p *parser) needNamed(raw value.Value, dirs []string, subfolder string) {
	name, _ := raw.(string)
	if template, ok := raw.(value.Template); ok {
		var templated bool
		if name, _, templated = strings.Cut(ownDirs.Replace(template.Text), "{"); templated {
			if name = filepath.Dir(name + "x"); filepath.IsAbs(name) || strings.Trim(name, "./") == "" {
				return
			}
		}
	}
	if name == "" {
		return
	}
	if path, err := lookup.Find(p.Reader.Files, dirs, subfolder, name); err == nil {
		p.needs = append(p.needs, path)
	}
}

// needRoles notes the role that an include_role names, or every role that it could.
func (p *parser) needRoles(name value.Value, scope *Scope) {
	if name, literal := name.(string); literal {
		path, err := p.findRole(name, scope)
		if err != nil {
			p.warn(value.Pos{File: scope.files[len(scope.files)-1]}, err)
			return
		}
		p.needs = append(p.needs, path)
		return
	}
	p.needs = append(append(p.needs, filepath.Join(scope.Play.Dir, "roles")), p.RolesPath...)
}
