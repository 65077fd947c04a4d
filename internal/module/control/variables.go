package control

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/value"
)

func variableModules() []*module.Module {
	return []*module.Module{
		define(module.Spec{
			Name: "set_fact", Summary: "Give the host variables for the rest of the run.",
			Notes:   "There is no fact cache, so `cacheable` lasts for one run.",
			Example: "- set_fact:\n    endpoint: \"https://{{ ansible_host }}:6443\"\n",
		}, setFact),
		define(module.Spec{
			Name: "include_vars", Summary: "Read variables from a file, or from a folder of files.", FreeForm: "file",
			Example: "- include_vars: \"{{ ansible_os_family }}.yaml\"\n",
		}, includeVars),
	}
}

type setFactArgs struct {
	Cacheable bool       `arg:"cacheable" doc:"Also put the variables in ansible_facts."`
	Facts     *value.Map `arg:"*" doc:"The variables."`
}

func setFact(_ context.Context, run Run, _ *module.Task, args *setFactArgs) (module.Result, error) {
	if args.Facts.Len() == 0 {
		return module.Result{}, errors.New("set_fact needs at least one variable")
	}
	for name := range args.Facts.All() {
		if err := value.CheckName(name); err != nil {
			return module.Result{}, err
		}
	}
	if args.Cacheable {
		run.Affect(SetGathered, args.Facts)
	}
	run.Affect(SetFacts, args.Facts)
	return module.Result{Data: value.NewMap("ansible_facts", args.Facts)}, nil
}

type includeVarsArgs struct {
	File          string   `arg:"file" doc:"A file, looked for in vars/ first."`
	Dir           string   `arg:"dir" doc:"A folder, whose files are read in order of name, and then its subfolders."`
	Name          string   `arg:"name" doc:"Put the variables under this one."`
	Depth         int      `arg:"depth" default:"0" doc:"How many levels of dir to read; 0 for all."`
	Matching      string   `arg:"files_matching" doc:"Read only files whose names match this regular expression."`
	Ignore        []string `arg:"ignore_files" doc:"Regular expressions for the ends of names to leave out."`
	Extensions    []string `arg:"extensions" default:"yaml,yml,json" doc:"The extensions that files in dir may have."`
	IgnoreUnknown bool     `arg:"ignore_unknown_extensions" doc:"Leave out other files, rather than fail."`
	HashBehaviour string   `arg:"hash_behaviour" choices:"replace,merge" default:"replace" doc:"merge lays mappings over those that the host has already."`
}

func includeVars(_ context.Context, run Run, _ *module.Task, args *includeVarsArgs) (module.Result, error) {
	if (args.File == "") == (args.Dir == "") {
		return module.Result{}, errors.New("include_vars needs either file or dir")
	}
	path, err := run.Find("vars", args.File+args.Dir)
	paths := []string{path}
	if err == nil && args.Dir != "" {
		paths, err = args.list(run, path, 1)
	}
	if err != nil {
		return module.Result{}, err
	}
	vars := value.NewMap()
	for _, path := range paths {
		fromFile, err := run.Reader().ReadVars(path)
		if err != nil {
			return module.Result{}, err
		}
		vars.Update(fromFile)
	}
	if args.Name != "" {
		vars = value.NewMap(args.Name, vars)
	}
	if args.HashBehaviour == "merge" {
		vars = vars.Clone()
		for _, name := range vars.Names() {
			old, _, err := run.Var(name)
			if err != nil {
				return module.Result{}, err
			}
			vars.Set(name, merge(old, vars.At(name)))
		}
	}
	run.Affect(SetVars, vars)
	return module.Result{Data: value.NewMap("ansible_included_var_files", paths, "ansible_facts", vars)}, nil
}

func merge(base, top value.Value) value.Value {
	baseMap, _ := base.(*value.Map)
	topMap, ok := top.(*value.Map)
	if baseMap == nil || !ok {
		return top
	}
	merged := baseMap.Clone()
	for key, v := range topMap.All() {
		merged.Set(key, merge(baseMap.At(key), v))
	}
	return merged
}

func (a *includeVarsArgs) list(run Run, dir string, depth int) ([]string, error) {
	entries, err := run.Files().ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files, deeper []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			if a.Depth == 0 || depth < a.Depth {
				more, err := a.list(run, path, depth+1)
				if err != nil {
					return nil, err
				}
				deeper = append(deeper, more...)
			}
			continue
		}
		wanted, err := a.wants(entry.Name())
		switch {
		case err != nil:
			return nil, err
		case !wanted:
		case slices.Contains(a.Extensions, strings.TrimPrefix(filepath.Ext(path), ".")):
			files = append(files, path)
		case !a.IgnoreUnknown:
			return nil, fmt.Errorf("%s has none of the extensions %s; set ignore_unknown_extensions to leave it out", path, strings.Join(a.Extensions, ", "))
		}
	}
	return append(files, deeper...), nil
}

func (a *includeVarsArgs) wants(name string) (bool, error) {
	for _, pattern := range a.Ignore {
		if ignored, err := search(pattern+"$", name); ignored || err != nil {
			return false, err
		}
	}
	return search(a.Matching, name)
}

func search(pattern, text string) (bool, error) {
	re, err := pyregexp.Compile(pattern, 0)
	if err != nil {
		return false, err
	}
	match, err := re.Search(text)
	return match != nil, err
}
