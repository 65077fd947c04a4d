// Package accounts manages a host's users, groups and SSH keys.
package accounts

import (
	"fmt"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(userSpec, remote.KeepChanged(runUser)),
		module.Define(groupSpec, remote.KeepChanged(runGroup)),
		module.Define(authorizedKeySpec, remote.KeepChanged(runAuthorizedKey)),
		module.Define(knownHostsSpec, remote.KeepChanged(runKnownHosts)),
		module.Define(getentSpec, runGetent),
	}
}

// noSuchKey is getent's exit code for an entry that does not exist.
const noSuchKey = 2

// entry is a line of passwd, shadow or group. A nil entry does not exist.
type entry []string

// The fields of an entry.
const (
	fieldName, fieldPassword, fieldID = 0, 1, 2

	passwdGID, passwdComment, passwdHome, passwdShell               = 3, 4, 5, 6
	shadowMin, shadowMax, shadowWarn, shadowInactive, shadowExpires = 3, 4, 5, 6, 7
	groupMembers                                                    = 3
)

func lookUp(database, key string) string { return remote.Argv("getent", database, key) }

// readEntry takes the answer to lookUp.
func readEntry(answer tool.Output) (entry, error) {
	if answer.Code == noSuchKey {
		return nil, nil
	}
	line, _, _ := strings.Cut(answer.Stdout, "\n")
	return strings.Split(line, ":"), answer.Err("look up accounts")
}

// readNamed is readEntry for a name. getent takes digits for an id, which may be someone else's.
func readNamed(answer tool.Output, name string) (entry, error) {
	found, err := readEntry(answer)
	if _, notNumber := strconv.Atoi(name); found != nil && err == nil && notNumber == nil && found.field(fieldName) != name {
		return nil, fmt.Errorf("%s is the id of %s, not a name", name, found.field(fieldName))
	}
	return found, err
}

func (e entry) field(i int) string {
	if i >= len(e) {
		return ""
	}
	return e[i]
}

func (e entry) number(i int) int {
	n, _ := strconv.Atoi(e.field(i))
	return n
}

// accountName refuses what could not be the name of a user or group.
func accountName(argument string, names ...string) error {
	for _, name := range names {
		if strings.ContainsAny(name, ":,") {
			return fmt.Errorf("argument %q: %q must not hold a colon or a comma", argument, name)
		}
	}
	return tool.Operand(argument, names...)
}

// shadowErr is Output.Err for a script that uses the shadow suite.
func shadowErr(out tool.Output, what string) error {
	if out.Code == tool.NotFound {
		return fmt.Errorf("%w; install the host's shadow or passwd package", out.Err(what))
	}
	return out.Err(what)
}
