package services

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

func TestUnitPlan(t *testing.T) {
	yes, no := new(true), new(false)
	for name, c := range map[string]struct {
		active, file string
		code         int
		args         systemdArgs
		want         string
	}{
		"already so":                  {"active", "enabled", 0, systemdArgs{State: "started", Enabled: yes}, ""},
		"starting counts as running":  {"activating", "enabled", 0, systemdArgs{State: "started"}, ""},
		"a failed unit is started":    {"failed", "enabled", 0, systemdArgs{State: "reloaded"}, "start"},
		"stopping is waited for":      {"deactivating", "enabled", 0, systemdArgs{State: "stopped"}, "stop"},
		"restart":                     {"active", "enabled", 0, systemdArgs{State: "restarted"}, "restart"},
		"enabled only for this boot":  {"active", "enabled-runtime", 0, systemdArgs{Enabled: yes}, "enable"},
		"static is neither":           {"active", "static", 0, systemdArgs{Enabled: no}, ""},
		"the mask comes off first":    {"inactive", "masked", 1, systemdArgs{State: "started", Masked: no}, "unmask start"},
		"the mask goes on at the end": {"active", "enabled", 0, systemdArgs{State: "stopped", Enabled: no, Masked: yes}, "disable stop mask"},
	} {
		u := unit{parseProperties("LoadState=loaded\nActiveState=" + c.active), c.file, c.code}
		verbs, err := u.plan(&c.args)
		require.NoError(t, err, name)
		require.Equal(t, c.want, strings.Join(verbs, " "), name)
	}
}

func TestACommandThatSpansLinesIsOneProperty(t *testing.T) {
	got := parseProperties("ExecStart={ path=/bin/sh ; argv[]=a\nActiveState=x }\nActiveState=active\nDescription={ open\nId=a\n")
	require.Equal(t, []string{"ExecStart", "ActiveState", "Description", "Id"}, got.Names())
	require.Equal(t, "active", got.At("ActiveState"))
}

func TestParseServices(t *testing.T) {
	got := parseServices("sysv running ssh\n",
		"a.service loaded active running A\n* b.service not-found inactive dead b\nc.service loaded failed failed C\n",
		"a.service enabled enabled\nc.service enabled -\nd.service disabled -\ne@.service static -\n")
	var rows []string
	for name, entry := range got.All() {
		rows = append(rows, value.String(name)+" "+value.String(entry.(*value.Map).At("state"))+" "+value.String(entry.(*value.Map).At("status")))
	}
	require.Equal(t, []string{
		"ssh running None", "a.service running enabled", "b.service stopped not-found", "c.service stopped failed",
		"d.service inactive disabled", "e@.service unknown static",
	}, rows)
}

func cronTask(change func(*cronArgs)) *cronArgs {
	a := &cronArgs{Name: "a", Job: new("run"), State: "present", Minute: "*", Hour: "*", Day: "*", Month: "*", Weekday: "*"}
	change(a)
	return a
}

func TestCrontab(t *testing.T) {
	const job = "#Ansible: a\n* * * * * run\n"
	same := func(*cronArgs) {}
	for name, c := range map[string]struct {
		before string
		change func(*cronArgs)
		after  string
	}{
		"add":               {"# mine\n", same, "# mine\n" + job},
		"replace in place":  {"#Ansible: a\n1 * * * * old\nX=1\n", same, job + "X=1\n"},
		"adopt":             {"* * * * * run\n", same, job},
		"another job's":     {"#Ansible: b\n* * * * * run\n", same, "#Ansible: b\n* * * * * run\n" + job},
		"duplicates":        {job + job, same, job},
		"a lone marker":     {"#Ansible: a\n#Ansible: b\n@daily b\n", func(a *cronArgs) { a.State = "absent" }, "#Ansible: b\n@daily b\n"},
		"variable first":    {job, func(a *cronArgs) { a.Env = true }, "a=\"run\"\n" + job},
		"variable after":    {"X=1\nY=2\n", func(a *cronArgs) { a.Env, a.InsertAfter = true, "X" }, "X=1\na=\"run\"\nY=2\n"},
		"variable removed":  {"a=1\nab=2\n", func(a *cronArgs) { a.Env, a.State = true, "absent" }, "ab=2\n"},
		"in a system table": {"", func(a *cronArgs) { a.File, a.User, a.SpecialTime = "f", "root", "daily" }, "#Ansible: a\n@daily root run\n"},
	} {
		for _, text := range []string{c.before, c.after} {
			got, err := crontab(tool.Lines(text)).with(cronTask(c.change))
			require.NoError(t, err, name)
			require.Equal(t, c.after, tool.Text(got), name)
		}
	}
}

func TestCronRefusesWhatWouldSpillOutOfItsField(t *testing.T) {
	require.NoError(t, cronTask(func(a *cronArgs) { *a.Job = "run\n" }).validate())
	for name, change := range map[string]func(*cronArgs){
		"name":   func(a *cronArgs) { a.Name = "a\n* * * * * b" },
		"job":    func(a *cronArgs) { *a.Job = "a\rb" },
		"minute": func(a *cronArgs) { a.Minute = "* * * * * b #" },
		"user":   func(a *cronArgs) { a.User = "root b" },
	} {
		require.ErrorContains(t, cronTask(change).validate(), name)
	}
}
