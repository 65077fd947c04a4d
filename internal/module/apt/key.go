package apt

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/openpgp"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
	"kk.dev/kk/internal/value"
)

var keySpec = module.Spec{
	Name: "apt_key", Check: true,
	Summary: "Add or remove a key that apt trusts.",
	Notes: "kk edits the keyrings itself, so the host needs neither apt-key nor gpg. With `id`, only that key is taken from the source. " +
		"apt 3 no longer reads /etc/apt/trusted.gpg: name a `keyring` there, or use `deb822_repository`. Run on Debian 12; `keyserver` only against a stand-in.",
	Example: `- apt_key:
    url: https://apt.example.com/key.asc
    keyring: /etc/apt/trusted.gpg.d/example.gpg`,
}

type keyArgs struct {
	ID            string `arg:"id" doc:"The key's fingerprint, or its last 8 or 16 digits. It saves a download when the key is there."`
	URL           string `arg:"url" doc:"Where to fetch the key."`
	Data          string `arg:"data" doc:"The key's text."`
	File          string `arg:"file" doc:"A file on the host that holds the key."`
	Keyserver     string `arg:"keyserver" doc:"An HKP server to fetch id from."`
	Keyring       string `arg:"keyring" doc:"The keyring; by default all of apt's are searched, and /etc/apt/trusted.gpg is added to."`
	State         string `arg:"state" choices:"present,absent" default:"present" doc:"Whether apt trusts the key."`
	ValidateCerts bool   `arg:"validate_certs" default:"true" doc:"Check the certificate of an https URL."`
}

const legacyKeyring = "/etc/apt/trusted.gpg"

// keyring is a file of keys. err is set if it is in some other format.
type keyring struct {
	path string
	keys []openpgp.Key
	err  error
}

func readKeyrings(ctx context.Context, task *module.Task, only string) (rings []keyring, err error) {
	files := legacyKeyring + " " + legacyKeyring + ".d/*.gpg " + legacyKeyring + ".d/*.asc"
	if only != "" {
		files = remote.Path(only)
	}
	report, err := remote.Ask(ctx, task, "set +f; for f in "+files+`; do
  if [ -s "$f" ]; then data=$(base64 <"$f") || exit; kk_say path "$f"; kk_say data "$data"; fi
done`)
	for i := 0; err == nil && i < len(report.All("path")); i++ {
		ring := keyring{path: report.All("path")[i]}
		var data []byte
		data, err = base64.StdEncoding.DecodeString(report.All("data")[i])
		ring.keys, ring.err = openpgp.Parse(string(data))
		rings = append(rings, ring)
	}
	return rings, err
}

func holds(rings []keyring, id string) bool {
	return slices.ContainsFunc(rings, func(ring keyring) bool {
		return slices.ContainsFunc(ring.keys, func(key openpgp.Key) bool { return key.Has(id) })
	})
}

func runKey(ctx context.Context, task *module.Task, a *keyArgs) (module.Result, error) {
	a.ID = strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(a.ID, " ", "")), "0X")
	sources := slices.DeleteFunc([]string{a.URL, a.Data, a.File, a.Keyserver}, func(s string) bool { return s == "" })
	switch {
	case a.ID != "" && (strings.Trim(a.ID, "0123456789ABCDEF") != "" || len(a.ID) != 8 && len(a.ID) < 16):
		return module.Result{}, fmt.Errorf("id %q must be 8, or 16 or more, hexadecimal digits", a.ID)
	case len(sources) > 1:
		return module.Result{}, errors.New(`give only one of "url", "data", "file" and "keyserver"`)
	case a.ID == "" && (len(sources) == 0 || a.Keyserver != ""):
		return module.Result{}, errors.New(`apt_key needs the argument "id", or one of "url", "data" and "file"`)
	}
	if err := remote.Expand(ctx, task, &a.File, &a.Keyring); err != nil {
		return module.Result{}, err
	}
	rings, err := readKeyrings(ctx, task, a.Keyring)
	if err != nil {
		return module.Result{}, err
	}
	var keys []openpgp.Key
	if a.ID == "" || a.State == "present" && !holds(rings, a.ID) {
		if keys, err = a.obtain(ctx, task); err != nil {
			return module.Result{}, err
		}
	}
	id := a.ID
	if id == "" {
		id = keys[0].Fingerprints[0]
	}
	long := id[max(len(id)-16, 0):]
	result := module.Result{Data: value.NewMap("id", cmp.Or(a.ID, long), "key_id", cmp.Or(a.ID, long), "fp", long, "short_id", id[len(id)-8:])}
	edited, err := a.edit(rings, keys, id)
	result.Changed = len(edited) > 0
	for i := 0; err == nil && !task.Check && i < len(edited); i++ {
		if ring := edited[i]; len(ring.keys) == 0 {
			err = tool.Do(ctx, task, "remove "+ring.path, "rm -f "+remote.Path(ring.path))
		} else {
			err = tool.Write(ctx, task, ring.path, openpgp.Encode(ring.keys, ring.path))
		}
	}
	return result, err
}

// edit returns the keyrings that have to change, as they should be.
func (a *keyArgs) edit(rings []keyring, keys []openpgp.Key, id string) (edited []keyring, err error) {
	if a.State == "absent" {
		for _, ring := range rings {
			count := len(ring.keys)
			if ring.keys = slices.DeleteFunc(ring.keys, func(key openpgp.Key) bool { return key.Has(id) }); len(ring.keys) < count {
				edited = append(edited, ring)
			}
		}
		return edited, nil
	}
	if keys = slices.DeleteFunc(keys, func(key openpgp.Key) bool { return holds(rings, key.Fingerprints[0]) && a.ID == "" }); len(keys) == 0 {
		return nil, nil
	}
	target := keyring{path: cmp.Or(a.Keyring, legacyKeyring)}
	if len(rings) > 0 && (a.Keyring != "" || rings[0].path == target.path) {
		target = rings[0]
	}
	if target.err != nil {
		return nil, fmt.Errorf("cannot add to %s: %w", target.path, target.err)
	}
	// A newer copy of a key, with more subkeys, replaces the older.
	target.keys = slices.DeleteFunc(target.keys, func(old openpgp.Key) bool { return holds([]keyring{{keys: keys}}, old.Fingerprints[0]) })
	target.keys = append(target.keys, keys...)
	return []keyring{target}, nil
}

func (a *keyArgs) obtain(ctx context.Context, task *module.Task) (keys []openpgp.Key, err error) {
	text := a.Data
	switch {
	case a.URL != "":
		text, err = web.Text(ctx, task, a.URL, a.ValidateCerts)
	case a.Keyserver != "":
		text, err = web.Text(ctx, task, keyserverURL(a.Keyserver, a.ID), a.ValidateCerts)
	case a.File != "":
		var file remote.File
		if file, err = remote.ReadFile(ctx, task, a.File); err == nil && !file.Exists() {
			err = fmt.Errorf("the host has no file %s", a.File)
		}
		text = file.Text
	case text == "":
		err = fmt.Errorf(`the host lacks the key %s, so apt_key needs "url", "data", "file" or "keyserver"`, a.ID)
	}
	if err != nil {
		return nil, err
	}
	if keys, err = openpgp.Parse(text); err != nil {
		return nil, fmt.Errorf("cannot use the key: %w", err)
	}
	found := keys[0].Fingerprints[0]
	if keys = slices.DeleteFunc(keys, func(key openpgp.Key) bool { return !key.Has(a.ID) }); len(keys) == 0 {
		return nil, fmt.Errorf("the key is %s, not %s", found, a.ID)
	}
	return keys, nil
}

func keyserverURL(server, id string) string {
	scheme, address, ok := strings.Cut(strings.TrimSuffix(server, "/"), "://")
	if !ok {
		scheme, address = "hkp", scheme
	}
	if scheme == "hkp" && !strings.Contains(address[strings.LastIndexByte(address, ']')+1:], ":") {
		address += ":11371"
	}
	return strings.Replace(scheme, "hkp", "http", 1) + "://" + address + "/pks/lookup?op=get&options=mr&search=0x" + id
}
