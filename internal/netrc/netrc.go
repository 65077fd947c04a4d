// Package netrc reads the logins in a .netrc file.
package netrc

import (
	"net/url"
	"regexp"
	"strings"
)

var comment = regexp.MustCompile(`(?m)^\s*#.*`)

// Login returns the machine's entry in the file's text, or else the default one, or nil.
func Login(text, machine string) *url.Userinfo {
	words := strings.Fields(comment.ReplaceAllString(text, ""))
	entries, entry := map[string]map[string]string{}, map[string]string{}
	for i := 0; i+1 < len(words); i++ {
		switch keyword := words[i]; keyword {
		case "default":
			entry = map[string]string{}
			entries[""] = entry
		case "machine":
			i++
			entry = map[string]string{}
			if entries[words[i]] == nil {
				entries[words[i]] = entry
			}
		default:
			i++
			entry[keyword] = strings.Trim(words[i], `"`)
		}
	}
	for _, name := range []string{machine, ""} {
		if entry := entries[name]; entry["login"] != "" {
			return url.UserPassword(entry["login"], entry["password"])
		}
	}
	return nil
}
