package files

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

const (
	// anyID asks for no particular owner or group, and unknownID for one that the host lacks.
	anyID, unknownID int64 = -1, -2
	// commandBytes keeps one command within every system's limit on arguments.
	commandBytes = 32 << 10
	scriptBytes  = 256 << 10
)

// tree is a folder on the host whose files are handled many to a call.
type tree struct {
	root string
	// realRoot has no links in it. It is empty if the folder is missing.
	realRoot     string
	umask        uint32
	asRoot       bool
	owner, group int64
	// users and groups hold the ids of names; meet looks up those that are in them.
	users, groups map[string]int64
}

// meet learns what is needed to work out attributes without asking the host again.
func (tr *tree) meet(ctx context.Context, t *module.Task, a remote.Attributes) error {
	if err := a.Validate(); err != nil {
		return err
	}
	users, groups := namesOf(tr.users, a.Owner), namesOf(tr.groups, a.Group)
	report, err := remote.Ask(ctx, t, `kk_say umask "$(umask)"; kk_say uid "$(id -u)"
for n in `+remote.Argv(users...)+`; do kk_say user "$(id -u -- "$n" 2>/dev/null)"; done
for n in `+remote.Argv(groups...)+`; do
g=$(getent group -- "$n" 2>/dev/null) || g=$(while IFS= read -r l; do case $l in "$n":*) printf %s "$l"; break;; esac; done </etc/group)
g=${g#*:*:}; kk_say group "${g%%:*}"
done
d=`+remote.Path(tr.root)+`; [ ! -d "$d" ] || { cd -P "$d" && kk_say root "$PWD"; }`)
	if err != nil {
		return err
	}
	umask, _ := strconv.ParseUint(report.Get("umask"), 8, 32)
	tr.umask, tr.asRoot, tr.realRoot = uint32(umask), report.Get("uid") == "0", report.Get("root")
	tr.users, tr.groups = idsOf(users, report.All("user")), idsOf(groups, report.All("group"))
	tr.owner, tr.group = idOf(tr.users, a.Owner), idOf(tr.groups, a.Group)
	switch {
	case t.Check:
	case tr.owner == unknownID:
		return fmt.Errorf("chown failed: failed to look up user %s", a.Owner)
	case tr.group == unknownID:
		return fmt.Errorf("chgrp failed: failed to look up group %s", a.Group)
	}
	return nil
}

func namesOf(known map[string]int64, more string) []string {
	names := []string{more}
	for name := range known {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func idsOf(names, answers []string) map[string]int64 {
	ids := map[string]int64{}
	for i, answer := range answers[:min(len(names), len(answers))] {
		if id, err := strconv.ParseInt(answer, 10, 64); err == nil {
			ids[names[i]] = id
		}
	}
	return ids
}

func idOf(ids map[string]int64, name string) int64 {
	if name == "" {
		return anyID
	}
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return int64(id)
	}
	if id, ok := ids[name]; ok {
		return id
	}
	return unknownID
}

func (tr *tree) enter() string { return "cd -P " + remote.Path(tr.root) + " || exit\n" }

// runSteps runs lines of script in the folder, in as few calls as their length allows. Each call starts with head.
func (tr *tree) runSteps(ctx context.Context, t *module.Task, head string, steps []string) ([]remote.Report, error) {
	var reports []remote.Report
	for batch := range chunks(steps, scriptBytes) {
		report, err := remote.Ask(ctx, t, tr.enter()+head+strings.Join(batch, ""))
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

// chunks yields runs of items whose lengths add up to no more than limit, or one item that is longer.
func chunks(items []string, limit int) func(func([]string) bool) {
	return func(yield func([]string) bool) {
		for len(items) > 0 {
			n, size := 1, len(items[0])
			for ; n < len(items) && size+len(items[n]) < limit; n++ {
				size += len(items[n]) + 1
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

// commands returns as many lines of `before WORDS after` as the words need.
func commands(before string, words []string, after string) []string {
	var lines []string
	for batch := range chunks(words, commandBytes) {
		lines = append(lines, before+" "+strings.Join(batch, " ")+" "+after+"\n")
	}
	return lines
}

// listTree describes all that a folder holds, parents first. With follow it describes what links lead to.
func listTree(ctx context.Context, t *module.Task, root string, follow bool) ([]remote.Entry, error) {
	find := "find . -mindepth 1" + remote.List
	if follow {
		find = "find -L . -mindepth 1 ! -type l" + remote.ListTargets
	}
	out, err := t.Host.Run(ctx, host.Call{Repeatable: true, Script: remote.Prelude + "cd -P " + remote.Path(root) + " || exit\n" + find})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", root, err)
	}
	for _, complaint := range remote.Lines(string(out.Stderr)) {
		if !strings.Contains(complaint, " loop ") && !strings.Contains(complaint, "Too many levels") {
			return nil, fmt.Errorf("listing %s: %s", root, complaint)
		}
	}
	return sortedEntries(string(out.Stdout)), nil
}

func sortedEntries(listing string) []remote.Entry {
	entries := remote.ParseEntries(listing)
	slices.SortFunc(entries, func(a, b remote.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// hostSums returns the checksums of files in the folder. One that cannot be read has none.
func (tr *tree) hostSums(ctx context.Context, t *module.Task, algorithm string, names []string) (map[string]string, error) {
	var plain, steps []string
	for _, name := range names {
		// Each checksum program has its own way with these characters.
		if strings.ContainsAny(name, "\\\n\r") {
			steps = append(steps, fmt.Sprintf("kk_say sum \"$(kk_sum %s <%s)\"%s\n", algorithm, remote.Path(name), host.Quote("\t"+name)))
		} else {
			plain = append(plain, remote.Path(name))
		}
	}
	steps = append(steps, commands(`kk_say sums "$(kk_sum `+algorithm, plain, `)"`)...)
	reports, err := tr.runSteps(ctx, t, "", steps)
	sums := map[string]string{}
	for _, report := range reports {
		for _, said := range report.All("sum") {
			line, name, _ := strings.Cut(said, "\t")
			sums[name], _, _ = strings.Cut(line, " ")
		}
		for line := range strings.SplitSeq(strings.Join(report.All("sums"), "\n"), "\n") {
			sum, name, _ := strings.Cut(line, " ")
			sums[strings.TrimPrefix(strings.TrimLeft(name, " *"), "./")] = sum
		}
	}
	return sums, err
}

// readFiles gives each of the folder's files to use, reading many in a call. None may be over remote.ReadLimit.
func (tr *tree) readFiles(ctx context.Context, t *module.Task, entries []remote.Entry, use func(remote.Entry, string, bool) error) error {
	for len(entries) > 0 {
		var words []string
		for size := int64(0); len(words) < min(len(entries), 1000); {
			if size += entries[len(words)].Size; size > remote.ReadLimit && len(words) > 0 {
				break
			}
			words = append(words, remote.Path(entries[len(words)].Name))
		}
		// No file can hold a mark that is made after it was written.
		report, err := remote.Ask(ctx, t, tr.enter()+`m=$(od -An -N16 -tx1 /dev/urandom) || exit; kk_say mark "$m"; kk_rest
for f in `+strings.Join(words, " ")+`; do if cat "$f"; then printf '+%s' "$m"; else printf '!%s' "$m"; fi; done`)
		if err != nil {
			return err
		}
		texts := strings.Split(report.Rest, report.Get("mark"))
		if len(texts) != len(words)+1 {
			return fmt.Errorf("reading %s: the host sent %d files for %d", tr.root, len(texts)-1, len(words))
		}
		for i, text := range texts[:len(words)] {
			text, readable := strings.CutSuffix(text, "+")
			if err := use(entries[i], text, readable); err != nil {
				return err
			}
		}
		entries = entries[len(words):]
	}
	return nil
}
