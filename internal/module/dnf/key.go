package dnf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/openpgp"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
)

var keySpec = module.Spec{
	Name: "rpm_key", Check: true,
	Summary: "Add or remove a key that rpm trusts.",
	Notes:   "The host needs no gpg. With `fingerprint`, every key in the source must be listed. Run against rpm 4.18 on Debian 12.",
	Example: `- rpm_key:
    key: https://rpm.example.com/key.asc`,
}

type keyArgs struct {
	Key           string   `arg:"key" required:"true" doc:"A URL or a file on the host; to remove a key, its id will do."`
	State         string   `arg:"state" choices:"present,absent" default:"present" doc:"Whether rpm trusts the key."`
	Fingerprints  []string `arg:"fingerprint" doc:"The fingerprints that the source is expected to hold."`
	ValidateCerts bool     `arg:"validate_certs" default:"true" doc:"Check the certificate of an https URL."`
}

func tidyKeyID(id string) string {
	return strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(id, " ", "")), "0X")
}

// obtain returns the ids of the keys that are meant, and their text unless only an id was given.
func (a *keyArgs) obtain(ctx context.Context, task *module.Task) (ids []string, text string, err error) {
	switch id := tidyKeyID(a.Key); {
	case len(id) >= 8 && strings.Trim(id, "0123456789ABCDEF") == "":
		return []string{id}, "", nil
	case strings.Contains(a.Key, "://") && !strings.HasPrefix(a.Key, "file://"):
		text, err = web.Text(ctx, task, a.Key, a.ValidateCerts)
	default:
		var file remote.File
		if file, err = remote.ReadFile(ctx, task, strings.TrimPrefix(a.Key, "file://")); err == nil && !file.Exists() {
			err = fmt.Errorf("the host has no file %s", a.Key)
		}
		text = file.Text
	}
	if err != nil {
		return nil, "", err
	}
	keys, err := openpgp.Parse(text)
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the key: %w", err)
	}
	for _, key := range keys {
		expected := func(given string) bool { return slices.Contains(key.Fingerprints, tidyKeyID(given)) }
		if len(a.Fingerprints) > 0 && !slices.ContainsFunc(a.Fingerprints, expected) {
			return nil, "", fmt.Errorf(`the source holds the key %s, which is not in "fingerprint"`, key.Fingerprints[0])
		}
		ids = append(ids, key.Fingerprints[0])
	}
	return ids, text, nil
}

func runKey(ctx context.Context, task *module.Task, a *keyArgs) (module.Result, error) {
	ids, text, err := a.obtain(ctx, task)
	if err != nil {
		return module.Result{}, err
	}
	// rpm keeps a key as a package whose version is the fingerprint, or its last 8 digits.
	listed, err := tool.Run(ctx, task, `rpm -qa --qf '%{VERSION}\n' gpg-pubkey`)
	if err = errors.Join(err, listed.Err("list rpm's keys")); err != nil {
		return module.Result{}, err
	}
	versions := tool.Lines(listed.Stdout)
	var trusted []string
	for _, id := range ids {
		if i := slices.IndexFunc(versions, func(version string) bool {
			return strings.HasSuffix(id, tidyKeyID(version)) || strings.HasSuffix(tidyKeyID(version), id)
		}); i >= 0 {
			trusted = append(trusted, "gpg-pubkey-"+versions[i])
		}
	}
	absent := a.State == "absent"
	result := module.Result{Changed: absent && len(trusted) > 0 || !absent && len(trusted) < len(ids)}
	switch {
	case result.Changed && !absent && !openpgp.Armoured(text):
		return module.Result{}, errors.New(`to add a key, "key" must be the URL or path of its ASCII form`)
	case task.Check || !result.Changed:
		return result, nil
	case absent:
		return result, tool.Do(ctx, task, "remove the key", tool.Words{"rpm", "--erase", "--allmatches"}.Line(trusted...))
	}
	out, err := tool.Feed(ctx, task, `rpm --import "$kk_input"`, text)
	return result, errors.Join(err, out.Err("import the key"))
}
