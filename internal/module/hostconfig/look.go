package hostconfig

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/hostconfig"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/node"
	"kk.dev/kk/internal/module/remote"
)

func ask(ctx context.Context, t *module.Task, script string) (remote.Report, error) {
	out, err := remote.Run(ctx, t, node.Reading()+library("look")+script)
	return remote.ParseReport(out), err
}

// readRecord fills in what a host remembers, and nothing of what it has.
func readRecord(ctx context.Context, t *module.Task) (seen hostconfig.Host, err error) {
	r, err := ask(ctx, t, "say_record\n")
	if err != nil {
		return seen, err
	}
	if seen.RebootDue = r.Has("reboot-due"); r.Has("cut") {
		seen.CutOff = &hostconfig.Need{Drain: strings.Contains(r.Get("cut"), "drain"), Reboot: strings.Contains(r.Get("cut"), "reboot")}
	}
	if r.Has("record") {
		if seen.Record, err = hostconfig.ParseRecord(r.Get("record")); err != nil {
			return seen, unfit{err}
		}
	}
	return seen, nil
}

// plan reads the rest of a host in one round trip, and works out its change.
func plan(ctx context.Context, t *module.Task, seen hostconfig.Host, want hostconfig.State) (*hostconfig.Change, error) {
	q := hostconfig.Ask(seen.Record, want)
	r, err := ask(ctx, t, questions(q))
	if err != nil {
		return nil, err
	}
	change, err := hostconfig.Plan(answers(seen, q, r), want)
	if err != nil {
		return nil, unfit{err}
	}
	return change, nil
}

func questions(q hostconfig.Questions) string {
	var script strings.Builder
	for i, f := range q.Files {
		limit := hostconfig.MaxShown
		if f.Secret {
			limit = -1
		}
		script.WriteString(remote.Command("look_file", strconv.Itoa(i), f.Path, cmp.Or(f.Copy, f.Path), f.Known, strconv.Itoa(limit)) + "\n")
	}
	each := func(function string, names []string) {
		for i, name := range names {
			if function == "look_sysctl" {
				name = hostconfig.SysctlPath(name)
			}
			script.WriteString(remote.Command(function, strconv.Itoa(i), name) + "\n")
		}
	}
	each("look_unit", q.Units)
	each("look_sysctl", q.Sysctls)
	each("look_module", q.Modules)
	each("look_user", q.Users)
	each("look_group", q.Groups)
	each("look_keys", q.KeysOf)
	if q.Boot {
		script.WriteString("look_boot\n")
	}
	return script.String() + "true\n"
}

func answers(h hostconfig.Host, q hostconfig.Questions, r remote.Report) hostconfig.Host {
	h.Files, h.Absent = map[string]hostconfig.Found{}, map[string]bool{}
	for i, f := range q.Files {
		if about := strings.SplitN(r.Get("file"+strconv.Itoa(i)), ":", 8); len(about) == 8 {
			key := "content" + strconv.Itoa(i)
			content, err := base64.StdEncoding.DecodeString(r.Get(key))
			h.Files[cmp.Or(f.Copy, f.Path)] = hostconfig.Found{
				Kind: about[0], Mode: about[1], Owner: known(about[2], about[4]), Group: known(about[3], about[5]), UID: about[4], GID: about[5],
				Sum: about[7], Content: content, Public: r.Has(key) && err == nil,
			}
		}
	}
	for _, name := range r.All("absent") {
		h.Absent[name] = true
	}
	h.Units = byName(r, "unit", q.Units, readUnit)
	h.Sysctls = byName(r, "sysctl", q.Sysctls, func(text string) string { return strings.Join(strings.Fields(text), " ") })
	h.Loaded = byName(r, "module", q.Modules, func(string) bool { return true })
	h.Keys = byName(r, "keys", q.KeysOf, func(text string) string { return text })
	h.Loader, h.NextBoot, h.ThisBoot = r.Get("loader"), strings.Fields(r.Get("next-boot")), strings.Fields(r.Get("this-boot"))
	return h
}

// known gives the number of an account that has no name.
func known(name, number string) string {
	if name == "UNKNOWN" {
		return number
	}
	return name
}

func byName[T any](r remote.Report, key string, names []string, read func(string) T) map[string]T {
	all := map[string]T{}
	for i, name := range names {
		if key := key + strconv.Itoa(i); r.Has(key) {
			all[name] = read(r.Get(key))
		}
	}
	return all
}

func readUnit(text string) hostconfig.UnitFound {
	has := func(line string) bool { return slices.Contains(strings.Fields(text), line) }
	failing := has("ActiveState=failed") || strings.Contains(text, "SubState=auto-restart")
	return hostconfig.UnitFound{
		Exists: !has("LoadState=not-found"), Enabled: has("Enabled=enabled"), Static: has("Enabled=static"), Failing: failing,
		Running: !failing && (has("ActiveState=active") || has("ActiveState=reloading") || has("ActiveState=activating")),
	}
}
