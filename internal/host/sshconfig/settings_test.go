package sshconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// resolve reads config as the only file, from a home of its own.
func resolve(t *testing.T, config string, q Query) (Settings, error) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	require.NoError(t, os.WriteFile(filepath.Join(home, "config"), []byte(config), 0o600))
	q.Args += " -F ~/config"
	return new(Files).Resolve(q)
}

func TestInventoryOutranksArgumentsWhichOutrankFiles(t *testing.T) {
	const config = "\ufeffHost w* !wiki\r\n  User=file # a comment\r\n  Port 1\r\n  ConnectTimeout 1m\r\n  IdentityFile \"/keys/a %h\"\r\nHost *\r\n  Port 9\r\n"
	s, err := resolve(t, config, Query{Host: "web", User: "inventory", KeyFile: "/100%", Args: "-4l args -p2"})
	require.NoError(t, err)
	require.Equal(t, "inventory", s.User)
	require.Equal(t, 2, s.Port)
	require.Equal(t, "tcp4", s.Network)
	require.Equal(t, time.Minute, s.ConnectTimeout)
	require.Equal(t, []string{"/100%", "/keys/a web"}, s.IdentityFiles)
	require.Empty(t, s.Warnings)

	s, err = resolve(t, config, Query{Host: "wiki"})
	require.NoError(t, err)
	require.Equal(t, 9, s.Port)
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ config, host, args, want string }{
		{"\nPort many", "a", "", `config:2: Port is "many"`},
		{"User", "a", "", `config:1: "User" has no value`},
		{`User "a`, "a", "", "unclosed quote"},
		{"Include ~/config", "a", "", "includes nest more than 16 deep"},
		{"IdentityFile %z", "a", "", "token %z"},
		{"Match host", "a", "", "Match host has no value"},
		{"", "a", "-o StrictHostKeyCheking=no", `did you mean "StrictHostKeyChecking"`},
		{"", "a", "-o StrictHostKeyChecking=maybe", "must be one of"},
		{"", "a", "-N", "does not support -N"},
		{"", "a", "-o ProxyCommand=nc %h", "quote a value that holds spaces"},
		{"ProxyCommand nc %h %p", "a;reboot", "", "cannot stand for %h"},
		{"ProxyCommand nc %h %p", "-e", "", "cannot stand for %h"},
	} {
		_, err := resolve(t, c.config, Query{Host: c.host, Args: c.args})
		require.ErrorContains(t, err, c.want)
	}
}

func TestOptionsThatAreNotObeyedAreWarnedOf(t *testing.T) {
	s, err := resolve(t, "IgnoreUnknown Mine*\nMineToo 1\nNovelty yes\nCheckHostIP no\nControlMaster auto\nMatch localnetwork 10.0.0.0/8\nPort 1\nHost other\nTunnel yes",
		Query{Host: "a", Args: "-C -R 80:localhost:80"})
	require.NoError(t, err)
	require.Equal(t, 22, s.Port)
	require.Len(t, s.Warnings, 3)
	for i, name := range []string{"RemoteForward", "Novelty", "Match localnetwork"} {
		require.Contains(t, s.Warnings[i], name)
	}
}

func TestAlgorithmLists(t *testing.T) {
	for list, want := range map[Algorithms]string{"": "a1 a2 b", "old,b,x": "old b", "+old,b": "a1 a2 b old", "-a*": "b", "^b": "b a1 a2", "x": ""} {
		got := list.Apply([]string{"a1", "a2", "b"}, []string{"a1", "a2", "b", "old"})
		require.Equal(t, want, strings.Join(got, " "), list)
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("Host a*\n Port 2\nMatch !user b all\n IdentityFile ~/%h${X}", "-4 -oUser=x -J a,b")
	f.Fuzz(func(t *testing.T, config, args string) {
		if text := strings.ToLower(config + args); strings.Contains(strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(text), "exec") ||
			strings.Contains(text, "include") || strings.Contains(args, "F") {
			t.Skip("it would run a command or read another file")
		}
		if s, err := resolve(t, config, Query{Host: "a", Args: args + " -q"}); err == nil {
			require.True(t, s.Port > 0 && s.Port < 1<<16 && s.ConnectTimeout > 0 && s.AliveInterval > 0, "%+v", s)
		}
	})
}
