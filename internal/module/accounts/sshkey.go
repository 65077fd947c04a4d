package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// sshKeyArgs are the arguments of user that describe a key pair of its own.
type sshKeyArgs struct {
	GenerateKey   bool   `arg:"generate_ssh_key" doc:"Make an SSH key pair if there is none."`
	KeyType       string `arg:"ssh_key_type" default:"rsa" doc:"The key's type."`
	KeyBits       int    `arg:"ssh_key_bits" doc:"The key's size."`
	KeyFile       string `arg:"ssh_key_file" doc:"The private key, from the home folder; by default .ssh/id_TYPE."`
	KeyComment    string `arg:"ssh_key_comment" doc:"The key's comment; by default it names the host."`
	KeyPassphrase string `arg:"ssh_key_passphrase" secret:"true" doc:"The key's passphrase."`
}

// generateKey makes the pair in a private folder and moves it, so that no link in the user's own folder is written through.
// Without a terminal or a display, ssh-keygen reads the passphrase from standard input.
const generateKey = `d=${k%%/*}
[ -d "$d" ] || { mkdir -p -m 700 "$d" && chown -h $owner "$d"; } || exit
t=$(mktemp -d) || exit; trap 'rm -rf "$t"' EXIT
unset DISPLAY WAYLAND_DISPLAY SSH_ASKPASS SSH_ASKPASS_REQUIRE
%s -f "$t/key" <"$kk_input" >/dev/null && chown $owner "$t/key" "$t/key.pub" &&
rm -f "$k" "$k.pub" && mv -f "$t/key.pub" "$k.pub" && mv -f "$t/key" "$k"`

func ensureSSHKey(ctx context.Context, task *module.Task, a *userArgs, passwd entry, result *module.Result) error {
	file := cmp.Or(a.KeyFile, ".ssh/id_"+a.KeyType)
	if !path.IsAbs(file) {
		file = path.Join(passwd.field(passwdHome), file)
	}
	key := "k=" + remote.Path(file) + "\n"
	look := func() ([]tool.Output, error) {
		return tool.Probe(ctx, task, key+`[ -e "$k" ] || [ -e "$k.pub" ]`, key+`ssh-keygen -l -f "$k"`,
			key+`ssh-keygen -l -f "$k.pub" >/dev/null && cat "$k.pub"`)
	}
	answers, err := look()
	if err != nil {
		return err
	}
	missing := !answers[0].OK() || a.Force
	result.Changed = result.Changed || missing
	if missing && !task.Check {
		command := tool.Words{}
		command.If(a.KeyPassphrase != "", "setsid")
		command = append(command, "ssh-keygen", "-q", "-t", a.KeyType)
		command.If(a.KeyPassphrase == "", "-N", "")
		command.If(a.KeyBits > 0, "-b", strconv.Itoa(a.KeyBits))
		line := command.Line("-C") + ` "ansible-generated on $(uname -n)"`
		if a.KeyComment != "" {
			line = command.Line("-C", a.KeyComment)
		}
		owner := fmt.Sprintf("owner=%d:%d\n", passwd.number(fieldID), passwd.number(passwdGID))
		out, err := tool.Feed(ctx, task, key+owner+fmt.Sprintf(generateKey, line), tool.Text([]string{a.KeyPassphrase, a.KeyPassphrase}))
		if err = errors.Join(err, out.Err("make the key "+file)); err != nil {
			return err
		}
		if answers, err = look(); err != nil {
			return err
		}
	}
	result.Data.Update(value.NewMap("ssh_key_file", file, "ssh_fingerprint", answers[1].Text(), "ssh_public_key", answers[2].Text()))
	return nil
}
