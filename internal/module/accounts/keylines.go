package accounts

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

// keyLine is a line of authorized_keys.
type keyLine struct{ options, kind, blob, comment string }

func (k keyLine) String() string {
	return strings.TrimSpace(k.options + " " + k.kind + " " + k.blob + " " + k.comment)
}

// same holds whatever the order of the options.
func (k keyLine) same(other keyLine) bool {
	options := func(text string) []string { return slices.Sorted(slices.Values(splitUnquoted(text, ","))) }
	return k.kind == other.kind && k.comment == other.comment && slices.Equal(options(k.options), options(other.options))
}

// splitUnquoted splits at separators that are outside double quotes. It returns nil if a quote is left open.
func splitUnquoted(text, separators string) (parts []string) {
	quoted, start := false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && strings.HasPrefix(text[i+1:], `"`):
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && strings.IndexByte(separators, c) >= 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	if quoted {
		return nil
	}
	return append(parts, text[start:])
}

func isKeyType(word string) bool {
	return slices.ContainsFunc([]string{"ssh-", "ecdsa-", "sk-", "rsa-sha2-", "webauthn-"}, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func parseKeyLine(line string) (key keyLine, ok bool) {
	rest := strings.TrimSpace(line)
	if rest == "" || rest[0] == '#' {
		return key, false
	}
	// The options end at the first space outside quotes; the comment may hold any quotes.
	for i := 0; !isKeyType(rest) && key.options == "" && i < len(rest); i++ {
		if (rest[i] == ' ' || rest[i] == '\t') && splitUnquoted(rest[:i], "") != nil {
			key.options, rest = rest[:i], strings.TrimSpace(rest[i:])
		}
	}
	key.kind, rest = cutWord(rest)
	key.blob, key.comment = cutWord(rest)
	_, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(key.blob, "="))
	return key, isKeyType(key.kind) && key.blob != "" && err == nil
}

// wantedKeys reads the key argument, and puts options and comment, if given, in place of each key's own.
func wantedKeys(text string, options, comment *string) ([]keyLine, error) {
	var keys []keyLine
	for i, line := range tool.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, ok := parseKeyLine(line)
		if !ok {
			// The line is not shown: a private key is a likely mistake.
			return nil, fmt.Errorf("invalid key specified: line %d of key is not an OpenSSH public key", i+1)
		}
		if options != nil {
			key.options = strings.TrimSpace(*options)
		}
		if comment != nil {
			key.comment = strings.TrimSpace(*comment)
		}
		if len(splitUnquoted(key.options, " \t")) != 1 {
			return nil, errors.New("key_options must have its quotes closed, and no space outside them")
		}
		if err := errors.Join(tool.OneLine("key_options", key.options), tool.OneLine("comment", key.comment)); err != nil {
			return nil, err
		}
		keys = append(slices.DeleteFunc(keys, func(earlier keyLine) bool { return earlier.blob == key.blob }), key)
	}
	return keys, nil
}

// mergeKeys returns the file's lines with the keys in or out. Lines that need no change keep their spelling.
func mergeKeys(old []string, keys []keyLine, present, exclusive bool) (lines []string, changed bool) {
	satisfied := map[string]bool{}
	for _, line := range old {
		has, isKey := parseKeyLine(line)
		at := slices.IndexFunc(keys, func(key keyLine) bool { return isKey && key.blob == has.blob })
		switch {
		case at < 0 && (!exclusive || !present || strings.TrimSpace(line) == ""):
			lines = append(lines, line)
		case at >= 0 && present && keys[at].same(has):
			lines, satisfied[has.blob] = append(lines, line), true
		default:
			changed = true
		}
	}
	for _, key := range keys {
		if present && !satisfied[key.blob] {
			lines, changed = append(lines, key.String()), true
		}
	}
	return lines, changed
}
