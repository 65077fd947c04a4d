package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
	"kk.dev/kk/internal/value"
)

var authorizedKeySpec = module.Spec{
	Name: "authorized_key", Aliases: []string{"ansible.posix.authorized_key"}, Check: true,
	Summary: "Allow or bar public keys for logging in as a user.",
	Notes: "A key file or folder that is a symbolic link is changed only with `follow`, since the user could aim it at any file. " +
		"In check mode a user that does not exist yet is a change, not a failure. Run against OpenSSH on Debian 12.",
	Example: `- authorized_key:
    user: deploy
    key: "{{ lookup('file', 'deploy.pub') }}"`,
}

type authorizedKeyArgs struct {
	User          string  `arg:"user" required:"true" doc:"The user on the host."`
	Key           string  `arg:"key" required:"true" doc:"Public keys, one a line, or the URL of such a list."`
	State         string  `arg:"state" choices:"present,absent" default:"present" doc:"Whether the keys are allowed."`
	Options       *string `arg:"key_options" doc:"OpenSSH options for these keys, in place of their own."`
	Comment       *string `arg:"comment" doc:"A comment for these keys, in place of their own."`
	Exclusive     bool    `arg:"exclusive" doc:"Remove every other line."`
	Path          string  `arg:"path" doc:"The file; by default .ssh/authorized_keys in the user's home."`
	ManageDir     bool    `arg:"manage_dir" default:"true" doc:"Make the file's folder the user's own, with mode 0700, when the file changes."`
	Follow        bool    `arg:"follow" doc:"Write through symbolic links."`
	ValidateCerts bool    `arg:"validate_certs" default:"true" doc:"Check the certificate of an https URL."`
}

func runAuthorizedKey(ctx context.Context, task *module.Task, a *authorizedKeyArgs) (module.Result, error) {
	err := errors.Join(accountName("user", a.User), remote.Expand(ctx, task, &a.Path))
	text := a.Key
	if scheme, _, _ := strings.Cut(text, "://"); err == nil && (scheme == "http" || scheme == "https" || scheme == "file") {
		text, err = web.Text(ctx, task, text, a.ValidateCerts)
	}
	if err != nil {
		return module.Result{}, err
	}
	keys, err := wantedKeys(text, a.Options, a.Comment)
	if err != nil {
		return module.Result{}, err
	}
	out, err := tool.Run(ctx, task, lookUp("passwd", a.User))
	if err != nil {
		return module.Result{}, err
	}
	result := module.Result{Data: value.NewMap("exclusive", a.Exclusive, "follow", a.Follow, "manage_dir", a.ManageDir, "validate_certs", a.ValidateCerts)}
	given := tool.Given(*a)
	for _, name := range []string{"user", "key", "state", "comment", "key_options", "path"} {
		result.Data.Set(name, given[name])
	}
	passwd, err := readEntry(out)
	switch {
	case err != nil:
		return result, err
	case passwd == nil && !task.Check:
		return result, fmt.Errorf("the host has no user %s", a.User)
	case passwd == nil && a.Path == "":
		result.Changed = a.State == "present"
		return result, nil
	}
	file := cmp.Or(a.Path, path.Join(passwd.field(passwdHome), ".ssh/authorized_keys"))
	result.Data.Set("keyfile", file)
	old, err := remote.ReadFile(ctx, task, file)
	if err != nil {
		return result, err
	}
	lines, changed := mergeKeys(tool.Lines(old.Text), keys, a.State == "present", a.Exclusive)
	if !changed {
		return result, nil
	}
	if err := a.prepareFolder(ctx, task, file, passwd); err != nil {
		return result, err
	}
	owner := remote.Attributes{Owner: passwd.field(fieldID), Group: passwd.field(passwdGID), Mode: "0600"}
	written, err := remote.WriteFile(ctx, task, remote.Write{Path: file, Content: remote.Text(tool.Text(lines)), Attributes: owner, Follow: a.Follow})
	result.Changed, result.Diffs = true, written.Diffs
	return result, err
}

func (a *authorizedKeyArgs) prepareFolder(ctx context.Context, task *module.Task, file string, passwd entry) error {
	script := fmt.Sprintf("f=%s d=%s\n", remote.Path(file), remote.Path(path.Dir(file)))
	if !a.Follow {
		script += fmt.Sprintf(`if [ -L "$f" ] || { %t && [ -L "$d" ]; }; then echo "it or its folder is a symbolic link; set follow to write through it" >&2; exit 1; fi`+"\n", a.ManageDir)
	}
	if a.ManageDir && !task.Check {
		script += fmt.Sprintf(`{ [ -d "$d" ] || mkdir -m 700 "$d"; } && chown %d:%d "$d" && chmod 700 "$d"`, passwd.number(fieldID), passwd.number(passwdGID))
	}
	return tool.Do(ctx, task, "write "+file, script)
}
