//go:build e2e

package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

func TestConnectBecome(t *testing.T) {
	l := lab.Start(t, 1)
	l.SSH(1, "echo root:root-password | chpasswd")

	for name, c := range map[string]struct {
		sudoers string
		become  host.Become
		want    string
	}{
		"password":                {"", host.Become{Password: lab.Password}, "root"},
		"NOPASSWD":                {"ops ALL=(ALL) NOPASSWD: ALL", host.Become{}, "root"},
		"a needless password":     {"ops ALL=(ALL) NOPASSWD: ALL", host.Become{Password: "touch /srv/typed"}, "root"},
		"requiretty":              {"Defaults requiretty", host.Become{Password: lab.Password}, "root"},
		"requiretty, NOPASSWD":    {"Defaults requiretty,!use_pty\nops ALL=(ALL) NOPASSWD: ALL", host.Become{}, "root"},
		"another prompt":          {`Defaults passprompt="Kennwort, bitte> ",passprompt_override,lecture=always,pwfeedback`, host.Become{Password: lab.Password}, "root"},
		"logged input and output": {"Defaults log_input,log_output", host.Become{Password: lab.Password}, "root"},
		"a user without a home":   {"", host.Become{User: "nobody", Password: lab.Password}, "nobody"},
		"a login shell":           {"", host.Become{Flags: "-i", Password: lab.Password}, "root"},
		"su":                      {"", host.Become{Method: "su", Password: "root-password"}, "root"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newConnectRig(t, l)
			r.sudoers(c.sudoers)
			first := r.pool(1)
			sh := first.Shell(r.target("ops"), &c.become)
			require.Equal(t, c.want+"\n700\n", r.run(sh, `id -un; stat -c %a "$kk_dir"; [ ! -e /srv/typed ]`))
			r.roundTrip(sh)

			dir := r.scratch()
			call := host.Call{ID: "outlives", Script: connectGated(dir)}
			wait := connectStart(t.Context(), sh, call)
			r.await("test -s " + dir + "/count")
			first.Close()
			_, err := wait()
			require.Error(t, err)
			r.await("! pgrep -f '^sshd: op[s]' -u ops >/dev/null")
			r.SSH(1, "touch "+dir+"/go")

			second := r.pool(2)
			result, err := second.Shell(r.target("ops"), &c.become).Run(t.Context(), call)
			require.NoError(t, err)
			require.Equal(t, "finished\n", string(result.Stdout))
			require.Equal(t, "ran\n", r.SSH(1, "cat "+dir+"/count"))
			require.NoError(t, second.Clean(t.Context()))
			r.requireNothingLeft()
			second.Close()
			r.await("! pgrep -x 'sh|cat|sudo|su' >/dev/null")
		})
	}

	for name, c := range map[string]struct {
		sudoers string
		become  host.Become
		want    string
	}{
		"a wrong password":             {"", host.Become{Password: "not-it"}, "incorrect sudo password"},
		"a wrong password, requiretty": {"Defaults requiretty", host.Become{Password: "not-it"}, "incorrect sudo password"},
		"a wrong password, su":         {"", host.Become{Method: "su", Password: "not-it"}, "incorrect su password"},
		"no password":                  {"", host.Become{}, "missing sudo password"},
		"no right":                     {"ops ALL=(ALL) !/bin/sh", host.Become{Password: lab.Password}, "ops is not allowed to execute"},
		"no such user":                 {"", host.Become{User: "ghost; reboot"}, "unknown user ghost; reboot"},
		"no such method":               {"", host.Become{Method: "runas"}, "use sudo, su or doas"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newConnectRig(t, l)
			r.sudoers(c.sudoers)
			failures := r.logged(`pam_unix.*authentication failure`)
			sh := r.pool(1).Shell(r.target("ops"), &c.become)
			for range 3 {
				_, err := r.try(sh, "true")
				require.ErrorContains(t, err, c.want)
				require.NotErrorIs(t, err, host.ErrUnreachable)
				require.NotContains(t, err.Error(), "not-it")
			}
			r.await("! pgrep -x 'sudo|su' >/dev/null")
			if c.become.Password == "not-it" {
				require.Equal(t, "1", failures())
			} else {
				require.Equal(t, "0", failures())
			}
		})
	}

	t.Run("no secret is in the process list", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool := r.pool(1)
		sh := pool.Shell(r.target("ops"), &host.Become{Password: lab.Password})
		processes := r.run(sh, "secret=swordfish; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null; true")
		require.Contains(t, processes, "sudo")
		require.NotContains(t, processes, "swordfish")
		require.NotContains(t, processes, lab.Password)
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("a become user sees its new groups, and can be removed", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool := r.pool(1)
		root, app := pool.Shell(r.target("root"), nil), pool.Shell(r.target("root"), &host.Become{User: "app"})
		r.run(root, "useradd app")
		require.Equal(t, "app\n", r.run(app, "id -Gn"))
		r.run(root, "usermod -aG adm app")
		require.Equal(t, "app adm\n", r.run(app, "id -Gn"))
		r.run(root, "userdel app")
		require.NoError(t, pool.Clean(t.Context()))
		r.requireNothingLeft()
	})

	t.Run("a stale executor cannot start over as another user", func(t *testing.T) {
		r := newConnectRig(t, l)
		stale, fresh := r.pool(1), r.pool(2)
		r.run(stale.Shell(r.target("ops"), nil), "true")
		fresh.Shell(r.target("ops"), nil)
		require.NoError(t, fresh.Clean(context.Background()))
		_, err := r.try(stale.Shell(r.target("ops"), &host.Become{Password: lab.Password}), "true")
		require.ErrorIs(t, err, host.ErrSuperseded)
		r.requireNothingLeft()
	})
}
