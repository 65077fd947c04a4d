package facts

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/value"
)

func local() collector {
	return collector{name: "local", min: true, parse: parseLocal, script: `case $kk_facts in /*|'') ;; *) kk_facts=./$kk_facts;; esac
[ -z "$kk_facts" ] || for f in "$kk_facts"/*.fact; do
[ -f "$f" ] || continue
if [ -x "$f" ]; then n=$(kk_restore; "$f"); else n=$(cat "$f"); fi
kk_say fact_status $?; kk_say fact_file "$f"; kk_say fact "$n"
done`}
}

func parseLocal(a *answers, facts *value.Map) {
	all, texts, codes := value.NewMap(), a.All("fact"), a.All("fact_status")
	for i, file := range a.All("fact_file")[:min(len(a.All("fact_file")), len(texts), len(codes))] {
		fact, err := value.FromJSON([]byte(texts[i]))
		if err != nil {
			fact, err = parseINI(texts[i])
		}
		if codes[i] != "0" {
			err = errors.New("reading or running it ended with status " + codes[i])
		}
		if err != nil {
			problem := fmt.Sprintf("error loading the facts in %s: %v", file, err)
			fact, a.warnings = problem, append(a.warnings, problem)
		}
		all.Set(strings.TrimSuffix(path.Base(file), ".fact"), fact)
	}
	facts.Set("local", all)
}

// parseINI reads as Python's configparser does: keys in lower case, indented lines continue a value, and DEFAULT is inherited.
func parseINI(text string) (*value.Map, error) {
	sections := value.NewMap()
	var section *value.Map
	key, indent := "", 0
	for i, raw := range strings.Split(text, "\n") {
		line, depth := strings.TrimSpace(raw), len(raw)-len(strings.TrimLeft(raw, " \t"))
		switch at := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && depth > indent:
			section.Set(key, value.String(section.At(key))+"\n"+line)
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section, key = value.NewMap(), ""
			sections.Set(line[1:len(line)-1], section)
		case section == nil || at <= 0:
			return nil, fmt.Errorf("it is not JSON, and line %d is not INI", i+1)
		default:
			key, indent = strings.ToLower(strings.TrimSpace(line[:at])), depth
			section.Set(key, strings.TrimSpace(line[at+1:]))
		}
	}
	defaults, _ := sections.At("DEFAULT").(*value.Map)
	sections.Delete("DEFAULT")
	for _, each := range sections.All() {
		section, _ = each.(*value.Map)
		for key, val := range defaults.All() {
			if !section.Has(key) {
				section.Set(key, val)
			}
		}
	}
	return sections, nil
}
