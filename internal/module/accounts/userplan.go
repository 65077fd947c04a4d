package accounts

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// userPlan is what makes an account as it should be.
type userPlan struct {
	commands []string
	// input is for chpasswd.
	input    string
	warnings []string
}

func planUser(a *userArgs, found *account) (userPlan, error) {
	var plan userPlan
	for _, name := range append([]string{a.Group}, a.Groups...) {
		if name != "" && found.groups[name] == nil {
			return plan, fmt.Errorf("Group %s does not exist", name) //nolint:staticcheck // Ansible's wording, which roles test for
		}
	}
	if a.Append && a.Groups == nil {
		plan.warnings = append(plan.warnings, "append has no effect without groups")
	}
	options := changedFields(a, found)
	if found.passwd == nil {
		if a.CreateHome && a.Home != "" {
			plan.commands = append(plan.commands, "(umask 022; mkdir -p "+remote.Path(path.Dir(path.Clean(a.Home)))+")")
		}
		plan.commands = append(plan.commands, slices.Concat(useradd(a, found), options).Line(a.Name))
	} else {
		moves := a.MoveHome && a.Home != "" && a.Home != found.passwd.field(passwdHome)
		options.If(moves, "-m")
		if len(options) > 0 {
			plan.commands = append(plan.commands, slices.Concat(tool.Words{"usermod"}, options).Line(a.Name))
		}
		if a.CreateHome && !found.homeExists {
			plan.commands = append(plan.commands, makeHome(a, found))
		}
	}
	a.planShadow(a.Name, found, &plan)
	return plan, nil
}

// changedFields returns the options that useradd and usermod share, for the fields that are not as wanted.
func changedFields(a *userArgs, found *account) (options tool.Words) {
	passwd := found.passwd
	if a.UID != nil && (passwd == nil || *a.UID != passwd.number(fieldID)) {
		options = append(options, "-u", strconv.Itoa(*a.UID))
		options.If(a.NonUnique, "-o")
	}
	options.If(a.Group != "" && found.groups[a.Group].field(fieldID) != passwd.field(passwdGID), "-g", a.Group)
	if a.Comment != nil {
		options.If(*a.Comment != passwd.field(passwdComment), "-c", *a.Comment)
	}
	options.If(a.Home != "" && a.Home != passwd.field(passwdHome), "-d", a.Home)
	options.If(a.Shell != "" && a.Shell != passwd.field(passwdShell), "-s", a.Shell)
	if a.Groups == nil {
		return options
	}
	var wanted []string
	for _, name := range a.Groups {
		wanted = append(wanted, found.groups[name].field(fieldName))
	}
	lacks := slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(found.memberOf, name) })
	extra := slices.ContainsFunc(found.memberOf, func(name string) bool { return !slices.Contains(wanted, name) })
	if lacks || extra && !a.Append && passwd != nil {
		options.If(a.Append && passwd != nil, "-a")
		options = append(options, "-G", strings.Join(wanted, ","))
	}
	return options
}

func useradd(a *userArgs, found *account) tool.Words {
	command := tool.Words{"useradd"}
	// useradd refuses to make a user's own group if there is one of that name.
	command.If(a.Group == "" && found.groups[a.Name] != nil, "-N")
	command.If(a.System, "-r")
	command.If(a.SEUser != "", "-Z", a.SEUser)
	command.If(!a.CreateHome, "-M")
	command.If(a.CreateHome, "-m")
	command.If(a.CreateHome && a.Skeleton != "", "-k", a.Skeleton)
	command.If(a.CreateHome && a.Umask != "", "-K", "UMASK="+a.Umask)
	addLimits(&command, "UID", a.System, a.UIDMin, a.UIDMax)
	return command
}

// makeHome gives an existing account its missing home, unless usermod has just moved one there.
func makeHome(a *userArgs, found *account) string {
	return fmt.Sprintf(`{ h=%s s=%s; [ -e "$h" ] || { (umask 022; mkdir -p "$h") && { [ ! -d "$s" ] || cp -RPp "$s/." "$h"; } && chown -hR %s "$h" && chmod %o "$h"; }; }`,
		remote.Path(cmp.Or(a.Home, found.passwd.field(passwdHome))), remote.Path(cmp.Or(a.Skeleton, "/etc/skel")),
		remote.Argv(a.Name+":"), homeMode(found.loginDefs, a.Umask))
}

func homeMode(loginDefs, umask string) uint64 {
	settings := map[string]string{}
	for _, line := range tool.Lines(loginDefs) {
		if f := strings.Fields(line); len(f) > 1 {
			settings[f[0]] = f[1]
		}
	}
	if mode, err := strconv.ParseUint(settings["HOME_MODE"], 8, 12); err == nil && umask == "" {
		return mode
	}
	mask, err := strconv.ParseUint(cmp.Or(umask, settings["UMASK"]), 8, 12)
	if err != nil {
		mask = 0o022
	}
	return 0o777 &^ mask
}
