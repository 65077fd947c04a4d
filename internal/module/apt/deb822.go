package apt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/openpgp"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/module/web"
	"kk.dev/kk/internal/value"
)

var deb822Spec = module.Spec{
	Name: "deb822_repository", Check: true,
	Summary: "Keep a package source, with its key, in /etc/apt/sources.list.d/NAME.sources.",
	Notes:   "It does not fetch the package lists. Returns `repo`, `dest` and `key_filename`. Run on Debian 12.",
	Example: `- deb822_repository:
    name: example
    uris: https://apt.example.com
    suites: stable
    components: main
    signed_by: https://apt.example.com/key.asc`,
}

// stanzaArgs each become the field of the same name; see sources.list(5).
type stanzaArgs struct {
	Name            string   `arg:"name" required:"true" doc:"The source's name, from which the file's is made."`
	Types           []string `arg:"types" default:"deb" doc:"deb, deb-src or both."`
	URIs            []string `arg:"uris" doc:"The archive's addresses."`
	Suites          []string `arg:"suites" doc:"The suites, or a path that ends in a slash."`
	Components      []string `arg:"components" doc:"The components."`
	Architectures   []string `arg:"architectures" doc:"The architectures to fetch."`
	Languages       []string `arg:"languages" doc:"The translations to fetch."`
	Targets         []string `arg:"targets" doc:"The kinds of index to fetch."`
	Include         []string `arg:"include" doc:"The only packages to take."`
	Exclude         []string `arg:"exclude" doc:"Packages to leave out."`
	SignedBy        string   `arg:"signed_by" doc:"The key: a URL, a path on the host, fingerprints, or its armoured text."`
	Enabled         *bool    `arg:"enabled" doc:"Whether apt uses the source."`
	Trusted         *bool    `arg:"trusted" doc:"Trust it without a signature."`
	AllowInsecure   *bool    `arg:"allow_insecure" doc:"Allow it to be unsigned."`
	AllowWeak       *bool    `arg:"allow_weak" doc:"Allow weak signatures."`
	AllowDowngrade  *bool    `arg:"allow_downgrade_to_insecure" doc:"Allow it to stop being signed."`
	ByHash          *bool    `arg:"by_hash" doc:"Fetch indexes by their checksum."`
	PDiffs          *bool    `arg:"pdiffs" doc:"Fetch indexes as patches."`
	CheckDate       *bool    `arg:"check_date" doc:"Check the release's dates."`
	CheckValidUntil *bool    `arg:"check_valid_until" doc:"Check the release's expiry."`
	DateMaxFuture   *int     `arg:"date_max_future" doc:"Seconds that a release may be dated ahead."`
	InReleasePath   string   `arg:"inrelease_path" doc:"Where the InRelease file is."`
}

type deb822Args struct {
	stanzaArgs
	State         string      `arg:"state" choices:"present,absent" default:"present" doc:"absent also removes a key that was downloaded."`
	Mode          value.Value `arg:"mode" default:"0644" doc:"The file's mode."`
	InstallPython bool        `arg:"install_python_debian" doc:"There is nothing to install."`
}

const keyringsFolder = "/etc/apt/keyrings/"

func slug(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == ' ' || r == '\t' })
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return -1
	}, strings.Join(words, "-"))
}

// text spells the stanza as Ansible does, so that a file which it wrote is no change.
func (s stanzaArgs) text() (string, error) {
	for _, kind := range s.Types {
		if kind != "deb" && kind != "deb-src" {
			return "", fmt.Errorf("types: %q is neither deb nor deb-src", kind)
		}
	}
	given := tool.Given(s)
	var stanza strings.Builder
	for _, name := range slices.Sorted(maps.Keys(given)) {
		text := value.String(given[name])
		switch v := given[name].(type) {
		case bool:
			text = map[bool]string{true: "yes", false: "no"}[v]
		case value.List:
			words, _ := value.ToStrings(v)
			text = strings.Join(words, " ")
		}
		if name != "signed_by" || !strings.Contains(text, "\n") {
			if err := tool.OneLine(name, text); err != nil {
				return "", err
			}
			fmt.Fprintf(&stanza, "%s: %s\n", fieldName(name), text)
			continue
		}
		stanza.WriteString("Signed-By:\n")
		for _, line := range tool.Lines(strings.TrimSpace(text)) {
			if line = strings.TrimSpace(line); line == "" {
				line = "."
			}
			stanza.WriteString("    " + line + "\n")
		}
	}
	return stanza.String(), nil
}

func fieldName(argument string) string {
	switch argument {
	case "name":
		return "X-Repolib-Name"
	case "uris":
		return "URIs"
	}
	words := strings.Split(argument, "_")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "-")
}

func runDeb822(ctx context.Context, task *module.Task, a *deb822Args) (module.Result, error) {
	name := slug(a.Name)
	if name == "" {
		return module.Result{}, fmt.Errorf("the name %q has no letter or digit to name a file with", a.Name)
	}
	dest := sourcesFolder + name + ".sources"
	result := module.Result{Data: value.NewMap("repo", nil, "dest", dest, "key_filename", nil)}
	if a.State == "absent" {
		out, err := tool.Run(ctx, task, fmt.Sprintf(`for f in %s; do [ ! -e "$f" ] || { echo "$f"; %t || rm -f "$f"; } || exit; done`,
			remote.Argv(dest, keyringsFolder+name+".asc", keyringsFolder+name+".gpg"), task.Check))
		result.Changed, result.Diffs = out.Stdout != "", tool.Diff(task, "files", out.Stdout, "")
		return result, errors.Join(err, out.Err("remove "+dest))
	}
	if len(a.URIs) == 0 || len(a.Suites) == 0 {
		return result, errors.New(`a source needs "uris" and "suites", or apt cannot read any`)
	}
	write := func(path, text string, mode value.Value) error {
		written, err := remote.WriteFile(ctx, task, remote.Write{
			Path: path, Content: remote.Text(text), Attributes: remote.Attributes{Mode: mode}, Parents: &remote.Attributes{Mode: "0755"},
		})
		result.Changed, result.Diffs = result.Changed || written.Changed, append(result.Diffs, written.Diffs...)
		if path == dest {
			written.After.Describe(result.Data)
		}
		return err
	}
	if scheme, _, ok := strings.Cut(a.SignedBy, "://"); ok && !strings.ContainsAny(scheme, " \n") {
		key, err := web.Text(ctx, task, a.SignedBy, true)
		if err != nil {
			return result, err
		}
		if _, err := openpgp.Parse(key); err != nil {
			return result, fmt.Errorf("signed_by: %w", err)
		}
		if a.SignedBy = keyringsFolder + name + ".gpg"; openpgp.Armoured(key) {
			a.SignedBy = keyringsFolder + name + ".asc"
		}
		if err := write(a.SignedBy, key, "0644"); err != nil {
			return result, err
		}
	}
	if strings.HasPrefix(a.SignedBy, "/") {
		result.Data.Set("key_filename", a.SignedBy)
	}
	text, err := a.text()
	if err != nil {
		return result, err
	}
	result.Data.Set("repo", text)
	err = write(dest, text, a.Mode)
	return result, err
}
