package playbook

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/value"
)

// Listing is a play as --list-hosts, --list-tasks and --list-tags show it.
type Listing struct {
	File, Name string
	// Patterns, joined by commas, are the play's host pattern.
	Patterns []string
	Tags     []string
	Tasks    []ListedTask
}

// ListedTask is a task's title and its sorted tags.
type ListedTask struct {
	Title string
	Tags  []string
}

// List describes a play, with the tasks that the tags select. Includes are not opened.
func (l *Loader) List(ctx context.Context, play *Play, only, skip []string) (Listing, error) {
	env := l.StaticEnv(ctx, play)
	patterns, err := play.Patterns(env)
	listing := Listing{File: play.File, Name: play.Title(env, patterns), Patterns: patterns, Tags: sortedTags(play.Tags)}
	var add func([]*Task)
	add = func(tasks []*Task) {
		for _, task := range tasks {
			if task.Call == nil {
				add(task.Block)
			} else if task.Selected(only, skip) {
				listing.Tasks = append(listing.Tasks, ListedTask{task.Title(), sortedTags(task.Scope.Tags)})
			}
		}
	}
	add(slices.Concat(play.Sections[:]...))
	return listing, err
}

func sortedTags(tags []string) []string { return slices.Compact(slices.Sorted(slices.Values(tags))) }

// Patterns renders the play's hosts.
func (p *Play) Patterns(env *jinja.Env) ([]string, error) {
	hosts, err := env.Resolve(p.Hosts)
	if err != nil {
		return nil, err
	}
	var patterns []string
	for _, item := range value.AsList(hosts) {
		for _, pattern := range value.AsList(item) {
			if isScalar(pattern) != nil || pattern == nil {
				return nil, &value.Error{Pos: p.Pos, Err: fmt.Errorf("`hosts`: %s is not a host pattern", value.Repr(pattern))}
			}
			patterns = append(patterns, value.String(pattern))
		}
	}
	return patterns, nil
}

// Title is the play's name, rendered if it can be, or else its hosts.
func (p *Play) Title(env *jinja.Env, patterns []string) string {
	if p.Name == nil {
		return strings.Join(patterns, ",")
	}
	if name, err := env.Resolve(p.Name); err == nil {
		return value.String(name)
	}
	return value.String(p.Name)
}
