package accounts

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

func TestPlanUser(t *testing.T) {
	groups := map[string]entry{"web": {"web", "x", "50"}, "50": {"web", "x", "50"}, "ops": {"ops", "x", "60"}}
	ann := &account{passwd: strings.Split("ann:x:1000:50::/home/ann:/bin/sh", ":"), groups: groups, memberOf: []string{"ops"}, homeExists: true}
	for name, c := range map[string]struct {
		args  userArgs
		found *account
		want  string
	}{
		"as wanted":         {userArgs{UID: new(1000), Group: "50", Groups: []string{"ops"}, Shell: "/bin/sh", Comment: new("")}, ann, ""},
		"append":            {userArgs{Groups: []string{"50"}, Append: true}, ann, "usermod -a -G web ann"},
		"append to nothing": {userArgs{Groups: []string{}, Append: true}, ann, ""},
		"no groups":         {userArgs{Groups: []string{}}, ann, "usermod -G  ann"},
		"move":              {userArgs{Home: "/srv/ann", MoveHome: true}, ann, "usermod -d /srv/ann -m ann"},
		"new":               {userArgs{System: true, UIDMin: new(500)}, &account{}, "useradd -r -M -K SYS_UID_MIN=500 ann"},
		"its group exists":  {userArgs{CreateHome: true}, &account{groups: map[string]entry{"ann": {"ann"}}}, "useradd -N -m ann"},
	} {
		c.args.Name = "ann"
		plan, err := planUser(&c.args, c.found)
		require.NoError(t, err, name)
		require.Equal(t, c.want, strings.ReplaceAll(strings.Join(plan.commands, ";"), "'", ""), name)
	}
}

func TestWantedHash(t *testing.T) {
	for _, c := range []struct {
		current  string
		password *string
		lock     *bool
		want     string
	}{
		{"$a", new("$b"), nil, "$b"},
		{"!$a", new("$a"), nil, "!$a"},
		{"!$a", new("$b"), new(true), "!$b"},
		{"!$a", nil, new(false), "$a"},
		{"!", nil, new(false), "!"},
		{"", new("!"), nil, "!"},
		{"!!", new("!"), nil, "!!"},
	} {
		p := passwordArgs{Password: c.password, Lock: c.lock, UpdatePassword: "always"}
		require.Equal(t, c.want, p.wantedHash(c.current, false, &userPlan{}), "from %q", c.current)
	}
}

func TestHomeMode(t *testing.T) {
	require.EqualValues(t, 0o755, homeMode("", ""))
	require.EqualValues(t, 0o700, homeMode("UMASK 022\nHOME_MODE\t0700\n", ""))
	require.EqualValues(t, 0o750, homeMode("HOME_MODE 0700\n", "027"))
}

func TestParseKeyLine(t *testing.T) {
	for line, want := range map[string]keyLine{
		`ssh-ed25519 AAAA it's "mine`:                     {"", "ssh-ed25519", "AAAA", `it's "mine`},
		`command="a \" ssh-rsa BBBB",no-pty ssh-rsa AAAA`: {`command="a \" ssh-rsa BBBB",no-pty`, "ssh-rsa", "AAAA", ""},
	} {
		got, ok := parseKeyLine(line)
		require.True(t, ok, line)
		require.Equal(t, want, got)
		require.Equal(t, line, got.String())
	}
	for _, line := range []string{"", "# ssh-rsa AAAA", "ssh-rsa", "ssh-rsa !!!", `command="open ssh-rsa AAAA`, "-----BEGIN OPENSSH PRIVATE KEY-----"} {
		_, ok := parseKeyLine(line)
		require.False(t, ok, line)
	}
}

func TestKeyOptionsCannotAddAKey(t *testing.T) {
	for _, options := range []string{"ssh-rsa BBBB", "no-pty\nssh-rsa", `command="open`, "command=\"a\nb\""} {
		_, err := wantedKeys("ssh-rsa AAAA", &options, nil)
		require.ErrorContains(t, err, "key_options", options)
	}
}

func TestMergeKeys(t *testing.T) {
	const old = "# mine\nb,a  ssh-rsa AAAA one\nssh-rsa BBBB\n"
	for name, c := range map[string]struct {
		keys               string
		present, exclusive bool
		want               string
	}{
		"same options":  {"a,b ssh-rsa AAAA one", true, false, old},
		"new comment":   {"ssh-rsa BBBB two", true, false, "# mine\nb,a  ssh-rsa AAAA one\nssh-rsa BBBB two\n"},
		"given twice":   {"ssh-rsa CCCC x\nssh-rsa CCCC y", true, false, old + "ssh-rsa CCCC y\n"},
		"exclusive":     {"ssh-rsa BBBB", true, true, "ssh-rsa BBBB\n"},
		"absent by key": {"ssh-rsa AAAA", false, true, "# mine\nssh-rsa BBBB\n"},
	} {
		keys, err := wantedKeys(c.keys, nil, nil)
		require.NoError(t, err)
		lines, changed := mergeKeys(tool.Lines(old), keys, c.present, c.exclusive)
		require.Equal(t, c.want, tool.Text(lines), name)
		require.Equal(t, c.want != old, changed, name)
	}
}

func TestMergeHosts(t *testing.T) {
	const others = "@revoked git ssh-rsa RRRR\n* ssh-rsa WWWW\ngit ssh-ed25519 EEEE\n"
	old := tool.Lines(others + "git,10.0.0.1 ssh-rsa AAAA\n")
	key := func(line string) []hostLine {
		parsed, _ := parseHostLine(line)
		return []hostLine{parsed}
	}
	require.Equal(t, old, mergeHosts(old, "git", key("git ssh-rsa AAAA"), true))
	require.Equal(t, others+"git ssh-rsa BBBB\n", tool.Text(mergeHosts(old, "git", key("git ssh-rsa BBBB"), true)))
	require.Equal(t, old, mergeHosts(old, "git", key("git ssh-rsa BBBB"), false))
	require.Equal(t, old[:2], mergeHosts(old, "git", nil, false))
}

func TestParseDatabase(t *testing.T) {
	require.Equal(t, "{'root': ['x', '0', '']}", value.Repr(parseDatabase("root:x:0:\n", ":")))
	require.Equal(t, "{'echo': [['7/tcp'], ['7/udp']], 'ssh': ['22/tcp']}", value.Repr(parseDatabase("echo  7/tcp\necho 7/udp\nssh 22/tcp\n", "")))
}
