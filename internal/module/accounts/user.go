package accounts

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var userSpec = module.Spec{
	Name: "user", Check: true,
	Summary: "Add, change or remove a user.",
	Notes: "The host needs getent and useradd; BusyBox's adduser is not used. The password's hash and the key's passphrase are never on a command line. " +
		"Returns `uid`, `group`, `comment`, `home` and `shell`, and `ssh_public_key`, `ssh_fingerprint` and `ssh_key_file` if a key is asked for. Run on Debian 12.",
	Example: `- user:
    name: deploy
    groups: [sudo]
    append: true
    shell: /bin/bash`,
}

type userArgs struct {
	Name       string   `arg:"name,user" required:"true" doc:"The user."`
	State      string   `arg:"state" choices:"present,absent" default:"present" doc:"Whether the account exists."`
	UID        *int     `arg:"uid" doc:"Its id."`
	NonUnique  bool     `arg:"non_unique" doc:"Allow a uid that another user has."`
	UIDMin     *int     `arg:"uid_min" doc:"The lowest id for a new user."`
	UIDMax     *int     `arg:"uid_max" doc:"The highest id for a new user."`
	System     bool     `arg:"system" doc:"Make a new account a system account."`
	Comment    *string  `arg:"comment" doc:"The GECOS field."`
	Group      string   `arg:"group" doc:"The primary group."`
	Groups     []string `arg:"groups" doc:"The other groups. An empty list leaves them all."`
	Append     bool     `arg:"append" doc:"Only add to the groups."`
	Shell      string   `arg:"shell" doc:"The login shell."`
	Home       string   `arg:"home" doc:"The home folder."`
	CreateHome bool     `arg:"create_home,createhome" default:"true" doc:"Make the home folder if it is missing."`
	MoveHome   bool     `arg:"move_home" doc:"Move the old home folder to the new one."`
	Skeleton   string   `arg:"skeleton" doc:"The folder to fill a new home from."`
	Umask      string   `arg:"umask" doc:"The umask for a new home."`
	SEUser     string   `arg:"seuser" doc:"A new account's SELinux user."`
	Remove     bool     `arg:"remove" doc:"Remove the home folder with the account."`
	Force      bool     `arg:"force" doc:"Remove an account that is in use; with generate_ssh_key, replace the key."`
	passwordArgs
	sshKeyArgs
	Local         bool   `arg:"local" doc:"Not supported."`
	Hidden        bool   `arg:"hidden" doc:"Not supported: macOS only."`
	LoginClass    string `arg:"login_class" doc:"Not supported: BSD only."`
	Profile       string `arg:"profile" doc:"Not supported: Solaris only."`
	Authorization string `arg:"authorization" doc:"Not supported: Solaris only."`
	Role          string `arg:"role" doc:"Not supported: Solaris only."`
}

func (a *userArgs) validate() error {
	if a.Groups != nil {
		groups := []string{}
		for name := range strings.SplitSeq(strings.Join(a.Groups, ","), ",") {
			if name = strings.TrimSpace(name); name != "" {
				groups = append(groups, name)
			}
		}
		a.Groups = groups
	}
	errs := []error{
		accountName("name", a.Name), accountName("groups", a.Groups...), a.passwordArgs.validate(),
		tool.OneLine("home", a.Home), tool.OneLine("shell", a.Shell), tool.OneLine("ssh_key_passphrase", a.KeyPassphrase),
		tool.OneLine("ssh_key_comment", a.KeyComment), tool.FileName("ssh_key_type", a.KeyType),
		tool.Refuse("kk does not use libuser", map[string]bool{"local": a.Local}),
		tool.Refuse("Linux has no such thing", map[string]bool{
			"hidden": a.Hidden, "login_class": a.LoginClass != "", "profile": a.Profile != "",
			"authorization": a.Authorization != "", "role": a.Role != "",
		}),
	}
	if a.Group != "" {
		errs = append(errs, accountName("group", a.Group))
	}
	if a.Comment != nil {
		errs = append(errs, tool.OneLine("comment", *a.Comment))
	}
	return errors.Join(errs...)
}

// account is what the host knows of a user, and of the groups that the arguments name.
type account struct {
	passwd, shadow entry
	// groups is by the name or id as it was given.
	groups   map[string]entry
	memberOf []string
	// loginDefs holds the lines of /etc/login.defs that decide a home's mode.
	loginDefs  string
	homeExists bool
}

func readAccount(ctx context.Context, task *module.Task, a *userArgs) (*account, error) {
	home := `"$(` + lookUp("passwd", a.Name) + ` | cut -d: -f6)"`
	if a.Home != "" {
		home = remote.Path(a.Home)
	}
	probes := []string{
		lookUp("passwd", a.Name), "", "", "test -e " + home, `grep -E '^(UMASK|HOME_MODE)' /etc/login.defs`,
	}
	if a.needsShadow() {
		probes[1] = lookUp("shadow", a.Name) + " || " + `grep -F -e ` + remote.Argv(a.Name+":") + " /etc/shadow"
	}
	if a.Groups != nil {
		probes[2] = "getent group | " + remote.Argv("grep", "-F", "-e", a.Name)
	}
	names := slices.Concat(tool.Words{a.Name}, a.Groups)
	if a.Group != "" {
		names = append(names, a.Group)
	}
	for _, name := range names {
		probes = append(probes, lookUp("group", name))
	}
	answers, err := tool.Probe(ctx, task, probes...)
	if err != nil {
		return nil, err
	}
	found := &account{groups: map[string]entry{}, homeExists: answers[3].OK(), loginDefs: answers[4].Stdout}
	if found.passwd, err = readNamed(answers[0], a.Name); err != nil {
		return nil, err
	}
	for _, line := range tool.Lines(answers[1].Stdout) {
		if strings.HasPrefix(line, a.Name+":") {
			found.shadow = strings.Split(line, ":")
		}
	}
	for _, line := range tool.Lines(answers[2].Stdout) {
		if group := entry(strings.Split(line, ":")); slices.Contains(strings.Split(group.field(groupMembers), ","), a.Name) {
			found.memberOf = append(found.memberOf, group.field(fieldName))
		}
	}
	for i, name := range names {
		if found.groups[name], err = readEntry(answers[5+i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func runUser(ctx context.Context, task *module.Task, a *userArgs) (module.Result, error) {
	if err := errors.Join(a.validate(), remote.Expand(ctx, task, &a.Home, &a.Shell)); err != nil {
		return module.Result{}, err
	}
	found, err := readAccount(ctx, task, a)
	if err != nil {
		return module.Result{}, err
	}
	result := module.Result{Data: value.NewMap("name", a.Name, "state", a.State)}
	if a.State == "absent" {
		return removeUser(ctx, task, a, found, result)
	}
	if task.Check && found.passwd == nil {
		result.Changed = true
		return result, nil
	}
	plan, err := planUser(a, found)
	if err != nil {
		return module.Result{}, err
	}
	result.Changed, result.Warnings = len(plan.commands) > 0, plan.warnings
	passwd := found.passwd
	if result.Changed && !task.Check {
		script := "{ " + tool.All(plan.commands...) + "; } >&2 && " + lookUp("passwd", a.Name)
		out, err := tool.Feed(ctx, task, script, plan.input)
		if err = errors.Join(err, shadowErr(out, "change the user "+a.Name)); err != nil {
			return module.Result{}, err
		}
		passwd, _ = readEntry(out)
	}
	describeUser(result.Data, a, passwd, found.passwd == nil)
	if a.GenerateKey {
		err = ensureSSHKey(ctx, task, a, passwd, &result)
	}
	return result, err
}

func describeUser(data *value.Map, a *userArgs, passwd entry, created bool) {
	if created {
		data.Update(value.NewMap("system", a.System, "create_home", a.CreateHome))
	} else {
		data.Update(value.NewMap("append", a.Append, "move_home", a.MoveHome))
	}
	data.Update(value.NewMap("uid", passwd.number(fieldID), "group", passwd.number(passwdGID),
		"comment", passwd.field(passwdComment), "home", passwd.field(passwdHome), "shell", passwd.field(passwdShell)))
	if a.Password != nil {
		data.Set("password", "NOT_LOGGING_PASSWORD")
	}
	if a.Groups != nil {
		data.Set("groups", strings.Join(a.Groups, ","))
	}
}

func removeUser(ctx context.Context, task *module.Task, a *userArgs, found *account, result module.Result) (module.Result, error) {
	if result.Changed = found.passwd != nil; !result.Changed || task.Check {
		return result, nil
	}
	command := tool.Words{"userdel"}
	command.If(a.Force, "-f")
	command.If(a.Remove, "-r")
	out, err := tool.Run(ctx, task, command.Line(a.Name))
	result.Data.Update(value.NewMap("force", a.Force, "remove", a.Remove))
	return result, errors.Join(err, shadowErr(out, "remove the user "+a.Name))
}
