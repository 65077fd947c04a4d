package apt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var repositorySpec = module.Spec{
	Name: "apt_repository", Check: true,
	Summary: "Add or remove a one-line package source.",
	Notes: "If the package lists cannot be fetched afterwards, the files are put back. " +
		"`ppa:` is refused: give the PPA's address and key to `deb822_repository`. Run on Debian 12.",
	Example: `- apt_repository:
    repo: deb [signed-by=/etc/apt/keyrings/example.asc] https://apt.example.com stable main
    filename: example`,
}

type repositoryArgs struct {
	Repo     string      `arg:"repo" required:"true" doc:"The line, starting with deb or deb-src."`
	State    string      `arg:"state" choices:"present,absent" default:"present" doc:"Whether any sources file has it."`
	Filename string      `arg:"filename" doc:"The file for a new line, without .list; by default named after the address."`
	Mode     value.Value `arg:"mode" doc:"The mode of a file that is written; a new one has 0644."`
	Update   bool        `arg:"update_cache,update-cache" default:"true" doc:"Fetch the package lists after a change."`
	retryArgs
	Codename      string `arg:"codename" doc:"Only for a PPA, which is not supported."`
	ValidateCerts bool   `arg:"validate_certs" doc:"Only for a PPA, which is not supported."`
	InstallPython bool   `arg:"install_python_apt" doc:"There is nothing to install."`
}

const sourcesFolder = "/etc/apt/sources.list.d/"

// parseSource returns a line's source in a form that can be compared, or "", and whether it is commented out.
func parseSource(line string) (source string, disabled bool) {
	line, disabled = strings.CutPrefix(strings.TrimSpace(line), "#")
	line, _, _ = strings.Cut(line, "#")
	if f := strings.Fields(line); len(f) >= 3 && (f[0] == "deb" || f[0] == "deb-src") {
		return strings.Join(f, " "), disabled
	}
	return "", false
}

// sourceAddress returns the word after the type and the options.
func sourceAddress(source string) string {
	_, rest, _ := strings.Cut(source, " ")
	if strings.HasPrefix(rest, "[") {
		_, rest, _ = strings.Cut(rest, "]")
	}
	address, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return address
}

// sourceFileName is Ansible's choice, so that both tools mean the same file.
func sourceFileName(source string) string {
	address := sourceAddress(source)
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	if _, rest, ok := strings.Cut(address, "@"); ok {
		address = rest
	}
	return strings.Join(strings.FieldsFunc(address, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "_")
}

// sourcesFile is a file's text as it is and as it should be.
type sourcesFile struct {
	path, before, after string
	existed             bool
}

// editSources drops the source from every file, or makes sure that one has it, in home unless it is somewhere as a comment.
func editSources(files []sourcesFile, repo, home string, present bool) []sourcesFile {
	wanted, _ := parseSource(repo)
	is := func(disabled bool) func(string) bool {
		return func(line string) bool {
			source, off := parseSource(line)
			return source == wanted && off == disabled
		}
	}
	holds := func(disabled bool) func(sourcesFile) bool {
		return func(f sourcesFile) bool { return slices.ContainsFunc(tool.Lines(f.before), is(disabled)) }
	}
	if !present {
		files = slices.DeleteFunc(files, func(f sourcesFile) bool { return !holds(false)(f) })
		for i, f := range files {
			files[i].after = tool.Text(slices.DeleteFunc(tool.Lines(f.before), is(false)))
		}
		return files
	}
	if slices.ContainsFunc(files, holds(false)) {
		return nil
	}
	if at := slices.IndexFunc(files, holds(true)); at >= 0 {
		lines := tool.Lines(files[at].before)
		lines[slices.IndexFunc(lines, is(true))] = repo
		files[at].after = tool.Text(lines)
		return files[at : at+1]
	}
	target := sourcesFile{path: home}
	if at := slices.IndexFunc(files, func(f sourcesFile) bool { return f.path == home }); at >= 0 {
		target = files[at]
	}
	target.after = tool.Text(append(tool.Lines(target.before), repo))
	return []sourcesFile{target}
}

func runRepository(ctx context.Context, task *module.Task, a *repositoryArgs) (module.Result, error) {
	repo := strings.TrimSpace(a.Repo)
	source, disabled := parseSource(repo)
	switch {
	case strings.HasPrefix(repo, "ppa:"):
		return module.Result{}, errors.New("ppa: is not supported; give the PPA's address and key to deb822_repository")
	case source == "" || disabled:
		return module.Result{}, errors.New(`invalid repository string: repo must be "deb [OPTIONS] ADDRESS SUITE [COMPONENT...]"`)
	}
	name := cmp.Or(a.Filename, sourceFileName(source))
	home := sourcesFolder + name + ".list"
	nameErr := tool.FileName("filename", name)
	if strings.HasPrefix(name, "/") {
		home, nameErr = name+".list", nil
	}
	if err := errors.Join(tool.OneLine("repo", repo), nameErr); err != nil {
		return module.Result{}, err
	}
	report, err := remote.Ask(ctx, task, `set +f; for f in /etc/apt/sources.list `+sourcesFolder+`*.list; do
  if [ -f "$f" ] && { [ "$f" = `+host.Quote(home)+` ] || grep -qF -e `+host.Quote(sourceAddress(source))+` "$f"; }; then
    text=$(cat "$f" && echo .) || exit; kk_say path "$f"; kk_say text "${text%.}"
  fi
done`)
	if err != nil {
		return module.Result{}, err
	}
	var files []sourcesFile
	for i, path := range report.All("path") {
		files = append(files, sourcesFile{path: path, before: report.All("text")[i], existed: true})
	}
	files = editSources(files, repo, home, a.State == "present")
	result := module.Result{Changed: len(files) > 0}
	var added, removed tool.Words
	for _, f := range files {
		added.If(!f.existed, f.path)
		removed.If(f.after == "", f.path)
		result.Diffs = append(result.Diffs, tool.Diff(task, f.path, f.before, f.after)...)
	}
	result.Data = value.NewMap("repo", a.Repo, "state", a.State, "sources_added", []string(added), "sources_removed", []string(removed))
	if task.Check || !result.Changed {
		return result, nil
	}
	return result, a.apply(ctx, task, files)
}

func (a *repositoryArgs) apply(ctx context.Context, task *module.Task, files []sourcesFile) error {
	put := func(f sourcesFile, text string) error {
		if text == "" {
			return tool.Do(ctx, task, "remove "+f.path, "rm -f "+remote.Path(f.path))
		}
		write := remote.Write{Path: f.path, Content: remote.Text(text), Follow: true, Parents: &remote.Attributes{Mode: "0755"}}
		if write.Mode = a.Mode; a.Mode == nil && !f.existed {
			write.Mode = "0644"
		}
		_, err := remote.WriteFile(ctx, task, write)
		return err
	}
	for _, f := range files {
		if err := put(f, f.after); err != nil {
			return err
		}
	}
	if !a.Update {
		return nil
	}
	_, err := a.update(ctx, task, defaultLockTimeout)
	if err == nil || tool.HostFault(ctx, err) {
		return err
	}
	for _, f := range files {
		if undoErr := put(f, f.before); undoErr != nil {
			return errors.Join(err, undoErr)
		}
	}
	return fmt.Errorf("%w\nthe sources were put back as they were", err)
}
