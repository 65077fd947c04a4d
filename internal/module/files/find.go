package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type findArgs struct {
	Paths       []string `arg:"paths,name,path" required:"true" doc:"The folders to look in."`
	Recurse     bool     `arg:"recurse" doc:"Look in the folders below them too."`
	Depth       int      `arg:"depth" doc:"With recurse, the most levels to go down."`
	Follow      bool     `arg:"follow" doc:"Go into links to folders."`
	Limit       *int     `arg:"limit" doc:"Stop at this many matches."`
	GetChecksum bool     `arg:"get_checksum" doc:"Give each file's checksum."`
	Hashing
	Criteria
}

// search is the state of one find.
type search struct {
	*findArgs
	files    value.List
	examined int
	skipped  *value.Map
	warnings []string
}

func runFind(ctx context.Context, t *module.Task, a *findArgs) (module.Result, error) {
	if a.Limit != nil && *a.Limit <= 0 {
		return module.Result{}, errors.New("limit must be above 0; leave it out for no limit")
	}
	paths := make([]*string, len(a.Paths))
	for i := range a.Paths {
		paths[i] = &a.Paths[i]
	}
	if err := cmp.Or(a.prepare(), remote.Expand(ctx, t, paths...)); err != nil {
		return module.Result{}, err
	}
	s := search{findArgs: a, files: value.List{}, skipped: value.NewMap()}
	for _, root := range a.Paths {
		if s.full() {
			break
		}
		if err := s.lookIn(ctx, t, root); err != nil {
			return module.Result{}, err
		}
	}
	msg := "All paths examined"
	if len(s.warnings) > 0 {
		msg = "Not all paths examined, check warnings for details"
	} else if s.full() {
		msg = "Limit of matches reached"
	}
	return module.Result{Msg: msg, Warnings: s.warnings,
		Data: value.NewMap("files", s.files, "matched", len(s.files), "examined", s.examined, "skipped_paths", s.skipped)}, nil
}

func (s *search) full() bool { return s.Limit != nil && len(s.files) >= *s.Limit }

func (s *search) skip(path, reason string) {
	s.skipped.Set(path, reason)
	s.warnings = append(s.warnings, fmt.Sprintf("skipped %s: %s", path, reason))
}

// script has the host count every entry, but describe only those whose names could match.
func (s *search) script(root string) string {
	find := "find . -mindepth 1"
	if s.Follow {
		find = "find -L . -mindepth 1"
	}
	if !s.Recurse {
		find += " -maxdepth 1"
	} else if s.Depth > 0 {
		find += " -maxdepth " + strconv.Itoa(s.Depth)
	}
	filter := ""
	if len(s.Patterns) > 0 && !s.UseRegex && !strings.ContainsAny(strings.Join(s.Patterns, ""), "\\[?/\x00") {
		for _, pattern := range s.Patterns {
			filter += " -o -name " + host.Quote(pattern)
		}
		filter = ` \(` + filter[len(" -o"):] + ` \)`
	}
	return remote.Prelude + "d=" + remote.Path(root) + `; [ -d "$d" ] || { kk_say missing; exit 0; }
cd -P "$d" || { kk_say closed; exit 0; }
kk_say now "$(date +%s)"; kk_say count "$(` + find + ` -print0 2>/dev/null | tr -cd '\000' | wc -c)"; kk_rest
` + find + filter + remote.List
}

func (s *search) lookIn(ctx context.Context, t *module.Task, root string) error {
	out, err := t.Host.Run(ctx, host.Call{Script: s.script(root), Repeatable: true})
	if err != nil {
		return fmt.Errorf("listing %s: %w", root, err)
	}
	report := remote.ParseReport(string(out.Stdout))
	switch {
	case report.Has("missing"):
		s.skip(root, "'"+root+"' is not a directory")
		return nil
	case report.Has("closed"):
		s.skipped.Set(root, "Permission denied")
		return nil
	case out.ExitCode > 1:
		return fmt.Errorf("listing %s: %s", root, out.Stderr)
	}
	for _, complaint := range remote.Lines(string(out.Stderr)) {
		// A line reads: find: './name': reason
		_, rest, _ := strings.Cut(complaint, "./")
		if at := strings.LastIndex(rest, ": "); at > 0 {
			s.skipped.Set(path.Join(root, strings.TrimSuffix(rest[:at], "'")), rest[at+2:])
		} else {
			s.warnings = append(s.warnings, "in "+root+": "+complaint)
		}
	}
	count, _ := strconv.Atoi(strings.TrimSpace(report.Get("count")))
	now, _ := strconv.ParseFloat(report.Get("now"), 64)
	s.examined += count
	var matches []remote.Entry
	for _, entry := range walkOrder(remote.ParseEntries(report.Rest)) {
		if ok, err := s.accepts(entry, now); err != nil {
			return err
		} else if ok {
			matches = append(matches, entry)
		}
	}
	folder := &tree{root: root}
	if s.contains != nil && s.FileType == "file" {
		if matches, err = s.withContent(ctx, t, folder, matches); err != nil {
			return err
		}
	}
	return s.record(ctx, t, folder, matches)
}

// walkOrder lists each folder's files, then its folders, and only then what those hold.
func walkOrder(entries []remote.Entry) []remote.Entry {
	key := func(e remote.Entry) string {
		folder, name := path.Split(e.Name)
		return fmt.Sprint(strings.ReplaceAll(folder, "/", "\x01"), "\x00", e.Is(remote.Directory), name)
	}
	keys := make(map[string]string, len(entries))
	for _, entry := range entries {
		keys[entry.Name] = key(entry)
	}
	slices.SortFunc(entries, func(a, b remote.Entry) int { return strings.Compare(keys[a.Name], keys[b.Name]) })
	return entries
}

func (s *search) withContent(ctx context.Context, t *module.Task, folder *tree, entries []remote.Entry) ([]remote.Entry, error) {
	entries = slices.DeleteFunc(entries, func(e remote.Entry) bool {
		if e.Size > remote.ReadLimit {
			s.skip(path.Join(folder.root, e.Name), fmt.Sprintf("contains reads no file over %d MiB", remote.ReadLimit>>20))
		}
		return e.Size > remote.ReadLimit
	})
	var matches []remote.Entry
	err := folder.readFiles(ctx, t, entries, func(entry remote.Entry, text string, readable bool) error {
		if !readable {
			s.skipped.Set(path.Join(folder.root, entry.Name), "it cannot be read")
			return nil
		}
		found, err := s.acceptsContent(text)
		if found {
			matches = append(matches, entry)
		}
		return err
	})
	return matches, err
}

func (s *search) record(ctx context.Context, t *module.Task, folder *tree, matches []remote.Entry) error {
	if s.Limit != nil {
		matches = matches[:min(len(matches), *s.Limit-len(s.files))]
	}
	var summed []string
	for _, entry := range matches {
		if s.GetChecksum && entry.Is(remote.Regular) {
			summed = append(summed, entry.Name)
		}
	}
	sums, err := folder.hostSums(ctx, t, s.Algorithm, summed)
	for _, entry := range matches {
		file := statKeys(path.Join(folder.root, entry.Name), entry.Info)
		if s.GetChecksum && entry.Is(remote.Regular) {
			file.Set("checksum", textOrNil(sums[entry.Name]))
		}
		s.files = append(s.files, file)
	}
	return err
}
