package services

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var cronSpec = module.Spec{
	Name: "cron", Check: true,
	Summary: "Keep a job or a variable in a crontab.",
	Notes: "A job is known by the comment `#Ansible: NAME` above it, so jobs that Ansible made are recognised. " +
		"A line break inside a value is refused. Returns the names in `jobs` and `envs`. Run against cron on Debian 12.",
	Example: `- cron:
    name: back up etcd
    hour: "3"
    minute: "15"
    job: /usr/local/bin/backup`,
}

type cronArgs struct {
	Name         string  `arg:"name" required:"true" doc:"The job's description, or the variable's name."`
	Job          *string `arg:"job,value" doc:"The command, or the variable's value."`
	State        string  `arg:"state" choices:"present,absent" default:"present" doc:"Whether the entry is there."`
	User         string  `arg:"user" doc:"Whose crontab it is, or who runs a job in cron_file."`
	File         string  `arg:"cron_file" doc:"A file in /etc/cron.d, or an absolute path, in place of a user's crontab."`
	Backup       bool    `arg:"backup" doc:"Copy the crontab to a temporary file before changing it."`
	Minute       string  `arg:"minute" default:"*" doc:"The minute."`
	Hour         string  `arg:"hour" default:"*" doc:"The hour."`
	Day          string  `arg:"day,dom" default:"*" doc:"The day of the month."`
	Month        string  `arg:"month" default:"*" doc:"The month."`
	Weekday      string  `arg:"weekday,dow" default:"*" doc:"The day of the week."`
	SpecialTime  string  `arg:"special_time" choices:"annually,daily,hourly,monthly,reboot,weekly,yearly" doc:"In place of the five fields."`
	Disabled     bool    `arg:"disabled" doc:"Comment the job out."`
	Env          bool    `arg:"env" doc:"The entry is a variable."`
	InsertAfter  string  `arg:"insertafter" doc:"The variable that a new one goes after."`
	InsertBefore string  `arg:"insertbefore" doc:"The variable that a new one goes before."`
}

func (a *cronArgs) schedule() string {
	return strings.Join([]string{a.Minute, a.Hour, a.Day, a.Month, a.Weekday}, " ")
}

func (a *cronArgs) validate() error {
	present := a.State == "present"
	switch {
	case a.File != "" && path.Clean(a.File) == "/etc/crontab":
		return errors.New("/etc/crontab belongs to the system; use a file in /etc/cron.d")
	case a.SpecialTime != "" && a.schedule() != "* * * * *":
		return errors.New("special_time cannot be combined with minute, hour, day, month or weekday")
	case present && a.File != "" && a.User == "":
		return errors.New(`cron_file needs the argument "user"`)
	case present && a.Job == nil:
		return errors.New(`cron needs the argument "job"`)
	case present && !a.Env && a.InsertAfter+a.InsertBefore != "":
		return errors.New("insertafter and insertbefore are only for env")
	case a.InsertAfter != "" && a.InsertBefore != "":
		return errors.New(`give "insertafter" or "insertbefore", not both`)
	case a.Env && (a.Name == "" || strings.ContainsAny(a.Name, "= \t")):
		return fmt.Errorf("%q is not a variable's name", a.Name)
	}
	errs := []error{
		tool.OneLine("name", a.Name), tool.Word("minute", a.Minute), tool.Word("hour", a.Hour),
		tool.Word("day", a.Day), tool.Word("month", a.Month), tool.Word("weekday", a.Weekday),
	}
	if a.User != "" {
		errs = append(errs, tool.Word("user", a.User))
	}
	if a.Job != nil {
		*a.Job = strings.Trim(*a.Job, "\r\n")
		errs = append(errs, tool.OneLine("job", *a.Job))
	}
	return errors.Join(errs...)
}

func runCron(ctx context.Context, task *module.Task, a *cronArgs) (module.Result, error) {
	if err := a.validate(); err != nil {
		return module.Result{}, err
	}
	store := cronStore{task: task, user: a.User, file: a.File}
	if a.File != "" && !path.IsAbs(a.File) {
		store.file = "/etc/cron.d/" + a.File
	}
	before, err := store.read(ctx)
	if err != nil {
		return module.Result{}, err
	}
	table, err := crontab(tool.Lines(before)).with(a)
	if err != nil {
		return module.Result{}, err
	}
	after := tool.Text(table)
	result := module.Result{
		Changed: after != before, Diffs: tool.Diff(task, store.String(), before, after),
		Data: value.NewMap("jobs", table.jobs(), "envs", table.variables()),
	}
	if a.File != "" {
		result.Data.Set("cron_file", a.File)
		if strings.Contains(path.Base(a.File), ".") {
			result.Warnings = []string{"Debian's cron passes over a file with a dot in its name, such as " + a.File}
		}
	}
	if task.Check || !result.Changed {
		return result, nil
	}
	if a.Backup {
		out, err := tool.Feed(ctx, task, `f=$(mktemp "${TMPDIR:-/tmp}/crontabXXXXXX") && cat "$kk_input" >"$f" && echo "$f"`, before)
		if err = errors.Join(err, out.Err("back up "+store.String())); err != nil {
			return module.Result{}, err
		}
		result.Data.Set("backup_file", out.Text())
	}
	return result, store.write(ctx, after)
}

// cronStore is a file, or else a user's crontab.
type cronStore struct {
	task       *module.Task
	user, file string
}

func (s cronStore) String() string {
	if s.file != "" {
		return s.file
	}
	return strings.TrimSuffix("crontab of "+s.user, " of ")
}

// command leaves -u out for one's own crontab, as only root may give it.
func (s cronStore) command(operand string) string {
	if s.user == "" {
		return "crontab " + operand
	}
	user := remote.Argv(s.user)
	return fmt.Sprintf(`if [ "$(id -un)" = %s ]; then crontab %s; else crontab -u %[1]s %[2]s; fi`, user, operand)
}

func (s cronStore) read(ctx context.Context) (string, error) {
	if s.file != "" {
		file, err := remote.ReadFile(ctx, s.task, s.file)
		return file.Text, err
	}
	out, err := tool.Run(ctx, s.task, s.command("-l"))
	// Any other failure, taken for an empty crontab, would erase the user's jobs.
	says := func(text string) bool { return out.Code == 1 && strings.Contains(out.Stderr, text) }
	if err != nil || says("no crontab for") || says("' unknown") || says("can't open") && says("No such file") {
		return "", err
	}
	return out.Stdout, out.Err("read the " + s.String())
}

func (s cronStore) write(ctx context.Context, text string) error {
	switch {
	case s.file == "":
		out, err := tool.Feed(ctx, s.task, s.command("-")+` <"$kk_input"`, text)
		return errors.Join(err, out.Err("install the "+s.String()))
	case strings.TrimSpace(text) == "":
		return tool.Do(ctx, s.task, "remove "+s.file, "rm -f "+remote.Path(s.file))
	}
	return tool.Write(ctx, s.task, s.file, text)
}
