package dnf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var repositorySpec = module.Spec{
	Name: "yum_repository", Check: true,
	Summary: "Keep a repository's section in a .repo file.",
	Notes:   "The section gets exactly the settings that are given; the file's other sections and comments stay. Run against dnf 4.14 on Debian 12.",
	Example: `- yum_repository:
    name: example
    description: Example's packages
    baseurl: https://rpm.example.com/el9
    gpgkey: https://rpm.example.com/key.asc
    gpgcheck: true`,
}

// sectionArgs each become the setting of the same name; see dnf.conf(5).
type sectionArgs struct {
	BaseURL           []string `arg:"baseurl" doc:"The repository's addresses."`
	Metalink          string   `arg:"metalink" doc:"The address of a metalink file."`
	Mirrorlist        string   `arg:"mirrorlist" doc:"The address of a list of mirrors."`
	MirrorlistExpire  string   `arg:"mirrorlist_expire" doc:"Seconds to keep that list."`
	Enabled           *bool    `arg:"enabled" doc:"Whether it is used."`
	GPGCheck          *bool    `arg:"gpgcheck" doc:"Check packages' signatures."`
	RepoGPGCheck      *bool    `arg:"repo_gpgcheck" doc:"Check the metadata's signature."`
	GPGKey            []string `arg:"gpgkey" doc:"The addresses of its keys."`
	GPGCAKey          string   `arg:"gpgcakey" doc:"The address of the key that signs those."`
	Exclude           []string `arg:"exclude,excludepkgs" doc:"Packages to leave out."`
	IncludePkgs       []string `arg:"includepkgs" doc:"The only packages to take."`
	Include           string   `arg:"include" doc:"The address of more settings."`
	Priority          string   `arg:"priority" doc:"From 1, the highest, to 99."`
	Cost              string   `arg:"cost" doc:"The relative cost of using it."`
	Protect           *bool    `arg:"protect" doc:"Keep other repositories from replacing its packages."`
	ModuleHotfixes    *bool    `arg:"module_hotfixes" doc:"Exempt it from modular filtering."`
	EnableGroups      *bool    `arg:"enablegroups" doc:"Use its package groups."`
	SkipIfUnavailable *bool    `arg:"skip_if_unavailable" doc:"Go on without it if it cannot be reached."`
	MetadataExpire    string   `arg:"metadata_expire" doc:"How long to keep its metadata."`
	ExpireFilter      string   `arg:"metadata_expire_filter" choices:"never,read-only:past,read-only:present,read-only:future" doc:"Which commands may use older metadata."`
	Username          string   `arg:"username" doc:"The user for Basic authentication."`
	Password          string   `arg:"password" secret:"true" doc:"That user's password."`
	Proxy             string   `arg:"proxy" doc:"The proxy's address."`
	ProxyUsername     string   `arg:"proxy_username" doc:"The proxy's user."`
	ProxyPassword     string   `arg:"proxy_password" secret:"true" doc:"The proxy's password."`
	SSLVerify         *bool    `arg:"sslverify,validate_certs" doc:"Check the server's certificate."`
	SSLCACert         string   `arg:"sslcacert,ca_cert" doc:"The authorities to trust."`
	SSLClientCert     string   `arg:"sslclientcert,client_cert" doc:"The client's certificate."`
	SSLClientKey      string   `arg:"sslclientkey,client_key" doc:"The client's key."`
	SSLPermissions    *bool    `arg:"ssl_check_cert_permissions" doc:"Check that those files can be read."`
	Timeout           string   `arg:"timeout" doc:"Seconds to wait for a connection."`
	Retries           string   `arg:"retries" doc:"How many times to try a download."`
	Bandwidth         string   `arg:"bandwidth" doc:"The link's bytes a second."`
	Throttle          string   `arg:"throttle" doc:"The most bytes a second to use."`
	IPResolve         string   `arg:"ip_resolve" choices:"4,6,IPv4,IPv6,whatever" doc:"The address family."`
	Failover          string   `arg:"failovermethod" choices:"roundrobin,priority" doc:"How to pick among addresses."`
	HTTPCaching       string   `arg:"http_caching" choices:"all,packages,none" doc:"What proxies may cache."`
	KeepAlive         *bool    `arg:"keepalive" doc:"Reuse connections."`
	Async             *bool    `arg:"async" doc:"Download in parallel."`
	CountMe           *bool    `arg:"countme" doc:"Let the server count this host."`
	S3Enabled         *bool    `arg:"s3_enabled" doc:"For the S3 plug-in."`
	DeltaPercentage   string   `arg:"deltarpm_percentage" doc:"The largest delta worth using."`
	DeltaMetadata     string   `arg:"deltarpm_metadata_percentage" doc:"The largest delta metadata worth using."`
	UIRepoIDVars      string   `arg:"ui_repoid_vars" doc:"Variables to show after its id."`
}

type repositoryArgs struct {
	Name        string `arg:"name" required:"true" doc:"The repository's id."`
	Description string `arg:"description" doc:"Its name for people."`
	State       string `arg:"state" choices:"present,absent" default:"present" doc:"Whether the section is there. A file without sections is removed."`
	File        string `arg:"file" doc:"The file, without .repo; by default the id."`
	Folder      string `arg:"reposdir" default:"/etc/yum.repos.d" doc:"The file's folder."`
	sectionArgs
	remote.Attributes
}

// settings returns the section's values, with a line break between the items of a list of addresses.
func (a *repositoryArgs) settings() (map[string]string, error) {
	given := tool.Given(a.sectionArgs)
	given["name"] = a.Description
	settings := map[string]string{}
	for name, v := range given {
		items := []string{value.String(v)}
		switch v := v.(type) {
		case bool:
			items[0] = map[bool]string{true: "1", false: "0"}[v]
		case value.List:
			items, _ = value.ToStrings(v)
			items = strings.Fields(strings.Join(items, " "))
		}
		if err := tool.OneLine(name, items...); err != nil {
			return nil, err
		}
		if settings[name] = strings.TrimSpace(strings.Join(items, " ")); name == "baseurl" || name == "gpgkey" {
			settings[name] = strings.Join(items, "\n")
		}
	}
	return settings, nil
}

func isHeading(line string) bool { return strings.HasPrefix(line, "[") }

func parseSection(lines []string) map[string]string {
	settings, last := map[string]string{}, ""
	for _, line := range lines {
		switch text := strings.TrimSpace(line); {
		case text == "" || text[0] == '#' || text[0] == ';':
		case last != "" && (line[0] == ' ' || line[0] == '\t'):
			settings[last] += "\n" + text
		default:
			name, v, _ := strings.Cut(text, "=")
			last = strings.TrimSpace(name)
			settings[last] = strings.TrimSpace(v)
		}
	}
	return settings
}

// withSection returns the file's text with exactly these settings in the section, or without it if they are nil.
func withSection(text, id string, settings map[string]string) string {
	lines := tool.Lines(text)
	start := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "["+id+"]" })
	end := len(lines)
	if start < 0 {
		if start = end; settings == nil {
			return text
		}
	} else {
		if next := slices.IndexFunc(lines[start+1:], isHeading); next >= 0 {
			end = start + 1 + next
		}
		if settings != nil && maps.Equal(settings, parseSection(lines[start+1:end])) {
			return text
		}
		// Comments just above the next section are its own.
		for end < len(lines) && strings.HasPrefix(lines[end-1], "#") {
			end--
		}
	}
	var section []string
	if settings != nil {
		section = []string{"[" + id + "]"}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			section = append(section, name+" = "+strings.ReplaceAll(settings[name], "\n", "\n\t"))
		}
		section = append(section, "")
	}
	return tool.Text(slices.Replace(lines, start, end, section...))
}

func runRepository(ctx context.Context, task *module.Task, a *repositoryArgs) (module.Result, error) {
	name := cmp.Or(a.File, a.Name)
	err := errors.Join(tool.Word("name", a.Name), tool.FileName("file", name), remote.Expand(ctx, task, &a.Folder))
	var settings map[string]string
	switch {
	case err != nil:
	case strings.ContainsAny(a.Name, "[]"):
		err = fmt.Errorf("the id %q must not hold a bracket", a.Name)
	case a.State == "absent":
	case a.Description == "" || len(a.BaseURL) == 0 && a.Metalink+a.Mirrorlist == "":
		err = errors.New(`a repository needs "description", and one of "baseurl", "metalink" and "mirrorlist"`)
	default:
		settings, err = a.settings()
	}
	if err != nil {
		return module.Result{}, err
	}
	file := path.Join(a.Folder, name+".repo")
	old, err := remote.ReadFile(ctx, task, file)
	result := module.Result{Data: value.NewMap("repo", a.Name, "state", a.State)}
	text := withSection(old.Text, a.Name, settings)
	if err != nil || settings == nil && text == old.Text {
		return result, err
	}
	if !slices.ContainsFunc(tool.Lines(text), isHeading) {
		if result.Changed, result.Diffs = true, tool.Diff(task, file, old.Text, ""); task.Check {
			return result, nil
		}
		return result, tool.Do(ctx, task, "remove "+file, "rm -f "+remote.Path(file))
	}
	if a.Mode == nil && !old.Exists() {
		a.Mode = "0644"
	}
	written, err := remote.WriteFile(ctx, task, remote.Write{Path: file, Content: remote.Text(text), Attributes: a.Attributes, Follow: true})
	result.Changed, result.Diffs = written.Changed, written.Diffs
	return result, err
}
