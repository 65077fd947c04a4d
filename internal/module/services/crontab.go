package services

import (
	"fmt"
	"slices"
	"strings"
)

const jobMarker = "#Ansible: "

// crontab is a table's lines.
type crontab []string

// with returns the table as the arguments want it.
func (c crontab) with(a *cronArgs) (crontab, error) {
	if a.Env {
		return c.withVariable(a)
	}
	var entry []string
	if a.State == "present" {
		entry = []string{jobMarker + a.Name, a.jobLine()}
	}
	var table crontab
	found := false
	for i := 0; i < len(c); i++ {
		if c[i] != jobMarker+a.Name {
			table = append(table, c[i])
			continue
		}
		if !found {
			table, found = append(table, entry...), true
		}
		// A marker whose job was deleted by hand must not take the next job's marker with it.
		if i+1 < len(c) && !strings.HasPrefix(c[i+1], jobMarker) {
			i++
		}
	}
	if found || entry == nil {
		return table, nil
	}
	// The same job without a name is adopted, or it would run twice.
	for i, line := range c {
		if line == entry[1] && (i == 0 || !strings.HasPrefix(c[i-1], jobMarker)) {
			return slices.Insert(table, i, entry[0]), nil
		}
	}
	return append(table, entry...), nil
}

func (a *cronArgs) jobLine() string {
	line := a.schedule()
	if a.SpecialTime != "" {
		line = "@" + a.SpecialTime
	}
	if a.Disabled {
		line = "#" + line
	}
	if a.File != "" {
		line += " " + a.User
	}
	return line + " " + *a.Job
}

func (c crontab) withVariable(a *cronArgs) (crontab, error) {
	sets := func(name string) func(string) bool {
		return func(line string) bool { return strings.HasPrefix(line, name+"=") }
	}
	table := slices.Clone(c)
	if a.State == "absent" {
		return slices.DeleteFunc(table, sets(a.Name)), nil
	}
	line := a.Name + `="` + *a.Job + `"`
	if at := slices.IndexFunc(table, sets(a.Name)); at >= 0 {
		table[at] = line
		return table, nil
	}
	at := 0
	if neighbour := a.InsertAfter + a.InsertBefore; neighbour != "" {
		if at = slices.IndexFunc(table, sets(neighbour)); at < 0 {
			return nil, fmt.Errorf("the crontab has no variable %s", neighbour)
		}
		if a.InsertAfter != "" {
			at++
		}
	}
	return slices.Insert(table, at, line), nil
}

func (c crontab) jobs() (names []string) {
	for _, line := range c {
		if name, ok := strings.CutPrefix(line, jobMarker); ok {
			names = append(names, name)
		}
	}
	return names
}

func (c crontab) variables() (names []string) {
	for _, line := range c {
		if name, _, ok := strings.Cut(line, "="); ok && name != "" && !strings.ContainsAny(name, "# \t") {
			names = append(names, name)
		}
	}
	return names
}
