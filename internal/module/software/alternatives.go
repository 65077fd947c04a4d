package software

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var alternativesSpec = module.Spec{
	Name: "alternatives", Aliases: []string{"community.general.alternatives"}, Check: true,
	Summary: "Choose which of several programs a common name leads to.",
	Notes:   "Run on Debian 12. Red Hat's update-alternatives was not run; it needs `link` to add a path, and its `family` is not supported.",
	Example: `- alternatives:
    name: iptables
    path: /usr/sbin/iptables-legacy`,
}

type alternativesArgs struct {
	Name      string     `arg:"name" required:"true" doc:"The common name."`
	Path      string     `arg:"path" required:"true" doc:"The program."`
	Link      string     `arg:"link" doc:"The link that users run; needed if the name is new."`
	Priority  *int       `arg:"priority" doc:"In automatic mode the highest wins. A new path gets 50."`
	State     string     `arg:"state" choices:"present,selected,auto,absent" default:"selected" doc:"present only offers the path; auto also lets the priorities decide."`
	Followers value.List `arg:"subcommands,slaves" doc:"Links that switch with it, each with name, link and path."`
}

const defaultPriority = 50

// linkGroup is what update-alternatives shows of one name.
type linkGroup struct {
	manual         bool
	link, selected string
	// links and a candidate's paths are keyed by a follower's name.
	links      map[string]string
	candidates map[string]candidate
}

type candidate struct {
	priority int
	paths    map[string]string
}

func parseLinkGroup(name, display string) linkGroup {
	offer := regexp.MustCompile(`^(/.*) - (?:family \S+ )?priority (-?\d+)$`)
	follower := regexp.MustCompile(`^(?:slave|follower) (\S+?)(:| is) (/.*)$`)
	group := linkGroup{links: map[string]string{}, candidates: map[string]candidate{}}
	paths := group.links
	for i, line := range tool.Lines(display) {
		line = strings.TrimSpace(line)
		if i == 0 {
			group.manual = strings.Contains(strings.TrimPrefix(line, name), "manual")
		} else if path, ok := strings.CutPrefix(line, "link currently points to "); ok {
			group.selected = path
		} else if link, ok := strings.CutPrefix(line, "link "+name+" is "); ok {
			group.link = link
		} else if m := follower.FindStringSubmatch(line); m != nil {
			paths[m[1]] = m[3]
		} else if m := offer.FindStringSubmatch(line); m != nil {
			priority, _ := strconv.Atoi(m[2])
			paths = map[string]string{}
			group.candidates[m[1]] = candidate{priority, paths}
		}
	}
	return group
}

func runAlternatives(ctx context.Context, task *module.Task, a *alternativesArgs) (module.Result, error) {
	if err := errors.Join(tool.Word("name", a.Name), tool.Operand("path", a.Path), tool.OneLine("link", a.Link)); err != nil {
		return module.Result{}, err
	}
	if err := remote.Expand(ctx, task, &a.Path, &a.Link); err != nil {
		return module.Result{}, err
	}
	program := tool.Words{"update-alternatives"}
	answers, err := tool.Probe(ctx, task, program.Line("--display", a.Name), remote.Argv("test", "-e", a.Path))
	if err != nil {
		return module.Result{}, err
	}
	if answers[0].Code == tool.NotFound {
		return module.Result{}, errors.New("the host has no update-alternatives")
	}
	group := parseLinkGroup(a.Name, answers[0].Stdout)
	var commands tool.Words
	if a.State == "absent" {
		_, offered := group.candidates[a.Path]
		commands.If(offered, program.Line("--remove", a.Name, a.Path))
	} else {
		install, err := a.install(group)
		if err != nil {
			return module.Result{}, err
		}
		if install != nil && !answers[1].OK() {
			return module.Result{}, fmt.Errorf("%s does not exist", a.Path)
		}
		commands.If(install != nil, program.Line(install...))
		commands.If(a.State == "selected" && group.selected != a.Path, program.Line("--set", a.Name, a.Path))
		commands.If(a.State == "auto" && group.manual, program.Line("--auto", a.Name))
	}
	result := module.Result{Changed: commands != nil, Diffs: tool.Diff(task, a.Name, "", tool.Text(commands))}
	if task.Check || !result.Changed {
		return result, nil
	}
	return result, tool.Do(ctx, task, "change the alternatives for "+a.Name, tool.All(commands...))
}

// install returns the arguments that offer the path as it is wanted, or nil if it is offered so already.
func (a *alternativesArgs) install(group linkGroup) ([]string, error) {
	old, offered := group.candidates[a.Path]
	wanted, links := old, maps.Clone(group.links)
	if a.Priority != nil {
		wanted.priority = *a.Priority
	} else if !offered {
		wanted.priority = defaultPriority
	}
	if a.Followers != nil {
		wanted.paths = map[string]string{}
	}
	for _, item := range a.Followers {
		fields, _ := item.(*value.Map)
		name, _ := fields.At("name").(string)
		link, _ := fields.At("link").(string)
		path, _ := fields.At("path").(string)
		if fields.Len() != 3 || tool.Operand("subcommands", name, link, path) != nil {
			return nil, errors.New(`each of "subcommands" needs name, link and path, and nothing else`)
		}
		wanted.paths[name], links[name] = path, link
	}
	// Red Hat's program does not show the links.
	moved := group.link != "" && (a.Link != "" && a.Link != group.link || !maps.Equal(links, group.links))
	if offered && !moved && wanted.priority == old.priority && maps.Equal(wanted.paths, old.paths) {
		return nil, nil
	}
	link := cmp.Or(a.Link, group.link)
	if link == "" {
		return nil, fmt.Errorf(`the host names no link for %s, so "link" is needed`, a.Name)
	}
	words := []string{"--install", link, a.Name, a.Path, strconv.Itoa(wanted.priority)}
	for _, name := range slices.Sorted(maps.Keys(wanted.paths)) {
		words = append(words, "--slave", links[name], name, wanted.paths[name])
	}
	return words, nil
}
