package engine

import (
	"errors"
	"io/fs"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/value"
)

// fromVarsFiles is what a play's vars_files give one host, while its variables stay at a version.
type fromVarsFiles struct {
	version int
	vars    *value.Map
	err     error
}

// varsFiles reads the play's vars_files. Their names may use the host's variables, and each other's.
func (v *view) varsFiles() (*value.Map, error) {
	entries := v.spec.VarsFiles
	if len(entries) == 0 || v.fromFiles != nil {
		return v.fromFiles, nil
	}
	h, version := v.host, 0
	if value.IsPlain(entries) {
		h = nil
	} else if h != nil {
		version = h.currentVersion()
	}
	if cached, ok := v.varsFilesByHost.Load(h); ok && cached.(*fromVarsFiles).version == version {
		return cached.(*fromVarsFiles).vars, cached.(*fromVarsFiles).err
	}

	e := &evaluator{view: view{batch: v.batch, play: v.play, host: h, fromFiles: value.NewMap()}, step: v.key + "/vars_files"}
	if e.owner, e.env = e, e.envFor(&e.view); h != nil {
		e.step += "/" + h.name
	}
	read := &fromVarsFiles{version: version, vars: e.fromFiles}
	for i := 0; i < len(entries) && read.err == nil; i++ {
		read.err = e.readVarsFile(entries[i])
	}
	v.varsFilesByHost.Store(h, read)
	return read.vars, read.err
}

func (e *evaluator) readVarsFile(entry value.Value) error {
	var missing error
	for _, raw := range value.AsList(entry) {
		name, err := e.env.Resolve(raw)
		if jinja.IsUndefined(err) {
			return nil // The name needs facts, and is tried again once there are some.
		}
		if err != nil {
			return err
		}
		path := value.String(name)
		cached, ok := e.varsFilesByName.Load(path)
		if !ok {
			if cached, err = e.loader.ReadVarsFile(e.spec, path); errors.Is(err, fs.ErrNotExist) {
				missing = err
				continue
			} else if err != nil {
				return err
			}
			e.varsFilesByName.Store(path, cached)
		}
		e.fromFiles.Update(cached.(*value.Map))
		return nil
	}
	if missing != nil {
		e.warn(e.spec.Pos.String() + ": vars_files: " + missing.Error())
	}
	return nil
}
