package accounts

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh/knownhosts"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var knownHostsSpec = module.Spec{
	Name: "known_hosts", Check: true,
	Summary: "Add or remove a server's key in a known_hosts file.",
	Notes:   "A key replaces the server's other key of the same type. The host needs no ssh-keygen. Checked against OpenSSH on Debian 12.",
	Example: `- known_hosts:
    name: git.example.com
    key: "git.example.com {{ git_host_key }}"`,
}

type knownHostsArgs struct {
	Name     string `arg:"name,host" required:"true" doc:"The server, as [NAME]:PORT if its port is not 22."`
	Key      string `arg:"key" doc:"Its lines, as ssh-keyscan prints them. Without it, absent removes all its keys."`
	Path     string `arg:"path" default:"~/.ssh/known_hosts" doc:"The file."`
	HashHost bool   `arg:"hash_host" doc:"Hash the name in a line that is added."`
	State    string `arg:"state" choices:"present,absent" default:"present" doc:"Whether the key is known."`
}

// hostLine is a line of known_hosts.
type hostLine struct{ marker, hosts, kind, blob, text string }

func parseHostLine(line string) (parsed hostLine, ok bool) {
	f := strings.Fields(line)
	if len(f) > 0 && f[0][0] == '@' {
		parsed.marker, f = f[0], f[1:]
	}
	if len(f) < 3 || f[0][0] == '#' {
		return parsed, false
	}
	parsed.hosts, parsed.kind, parsed.blob, parsed.text = f[0], f[1], f[2], strings.TrimSpace(line)
	return parsed, isKeyType(parsed.kind)
}

// names reports whether the line is for the server by name or by hash; with patterns, by wildcard too.
func (l hostLine) names(server string, patterns bool) bool {
	if parts := strings.Split(l.hosts, "|"); len(parts) == 4 && parts[1] == "1" {
		salt, _ := base64.StdEncoding.DecodeString(parts[2])
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(server))
		return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == parts[3]
	}
	return slices.ContainsFunc(strings.Split(strings.ToLower(l.hosts), ","), func(pattern string) bool {
		matched, _ := path.Match(strings.ReplaceAll(pattern, "[", `\[`), server)
		return pattern == server || patterns && matched
	})
}

func runKnownHosts(ctx context.Context, task *module.Task, a *knownHostsArgs) (module.Result, error) {
	server := strings.ToLower(a.Name)
	if err := errors.Join(tool.Word("name", server), remote.Expand(ctx, task, &a.Path)); err != nil {
		return module.Result{}, err
	}
	var keys []hostLine
	for _, line := range tool.Lines(a.Key) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, ok := parseHostLine(line)
		if !ok || !key.names(server, true) {
			return module.Result{}, fmt.Errorf("each line of key must be %s, a key's type and the key", server)
		}
		if a.HashHost && key.hosts[0] != '|' {
			hashed, err := task.Journal.Remember(ctx, func() (value.Value, error) { return knownhosts.HashHostname(server), nil })
			if err != nil {
				return module.Result{}, err
			}
			key.text = strings.TrimSpace(strings.Join([]string{key.marker, value.String(hashed), key.kind, key.blob}, " "))
		}
		keys = append(keys, key)
	}
	if keys == nil && a.State == "present" {
		return module.Result{}, errors.New(`known_hosts needs the argument "key"`)
	}
	written, err := remote.EditFile(ctx, task, remote.Edit{Path: a.Path, Change: func(old remote.File) (string, error) {
		lines := tool.Lines(old.Text)
		if merged := mergeHosts(lines, server, keys, a.State == "present"); !slices.Equal(lines, merged) {
			return tool.Text(merged), nil
		}
		return old.Text, nil
	}})
	data := value.NewMap("name", a.Name, "key", a.Key, "path", a.Path, "hash_host", a.HashHost, "state", a.State)
	return module.Result{Changed: written.Changed, Diffs: written.Diffs, Data: data}, err
}

func mergeHosts(old []string, server string, keys []hostLine, present bool) (lines []string) {
	known := make([]bool, len(keys))
	for _, line := range old {
		has, ok := parseHostLine(line)
		sameType := func(key hostLine) bool {
			return key.marker == has.marker && key.kind == has.kind && (has.names(server, false) || key.hosts == has.hosts)
		}
		at := slices.IndexFunc(keys, func(key hostLine) bool { return sameType(key) && key.blob == has.blob })
		switch {
		case !ok:
		case present && at >= 0:
			known[at] = true
		case at >= 0, has.marker == "" && (present && slices.ContainsFunc(keys, sameType) || keys == nil && has.names(server, false)):
			continue
		}
		lines = append(lines, line)
	}
	for i, key := range keys {
		if present && !known[i] {
			lines = append(lines, key.text)
		}
	}
	return lines
}
