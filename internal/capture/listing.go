package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// Listing says what to list instead of running.
type Listing struct{ Hosts, Tasks, Tags bool }

// List describes the playbooks in ansible-playbook's layout. With nothing chosen it only names them, as --syntax-check does.
func (p *Project) List(ctx context.Context, chosen Listing) (string, error) {
	for _, warning := range p.book.Warnings {
		p.Warn(warning)
	}
	allowed, err := p.limit()
	if err != nil {
		return "", err
	}
	var out strings.Builder
	options := &p.Pipeline.Spec.Options
	for i, file := range p.input.Playbooks {
		name := file
		if written := p.Pipeline.Spec.Playbooks; i < len(written) {
			name = written[i]
		}
		fmt.Fprintf(&out, "\nplaybook: %s\n", name)
		number := 0
		for _, play := range p.book.Plays {
			if play.File != file || chosen == (Listing{}) {
				continue
			}
			listing, err := p.loader.List(ctx, play, options.Tags, options.SkipTags)
			if err != nil {
				return "", err
			}
			number++
			fmt.Fprintf(&out, "\n  play #%d (%s): %s\tTAGS: [%s]\n", number, strings.Join(listing.Patterns, ","), listing.Name, strings.Join(listing.Tags, ","))
			if chosen.Hosts {
				if err := p.listHosts(&out, listing.Patterns, allowed); err != nil {
					return "", err
				}
			}
			listTasks(&out, listing.Tasks, chosen)
		}
	}
	return out.String(), nil
}

func (p *Project) listHosts(out *strings.Builder, patterns []string, allowed map[string]bool) error {
	hosts, unmatched, err := p.inventory.MatchAll(patterns)
	for _, pattern := range unmatched {
		p.Warn(fmt.Sprintf("no host or group matches %q", pattern))
	}
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return allowed != nil && !allowed[host] })
	fmt.Fprintf(out, "    pattern: %s\n    hosts (%d):\n", value.Repr(value.Of(patterns)), len(hosts))
	for _, host := range hosts {
		fmt.Fprintf(out, "      %s\n", host)
	}
	return err
}

func listTasks(out *strings.Builder, tasks []playbook.ListedTask, chosen Listing) {
	if chosen.Tasks {
		out.WriteString("    tasks:\n")
	}
	var tags []string
	for _, task := range tasks {
		if tags = append(tags, task.Tags...); chosen.Tasks {
			fmt.Fprintf(out, "      %s\tTAGS: [%s]\n", task.Title, strings.Join(task.Tags, ", "))
		}
	}
	if chosen.Tags {
		slices.Sort(tags)
		fmt.Fprintf(out, "      TASK TAGS: [%s]\n", strings.Join(slices.Compact(tags), ", "))
	}
}
