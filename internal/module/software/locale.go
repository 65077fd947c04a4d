package software

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var localeSpec = module.Spec{
	Name: "locale_gen", Aliases: []string{"community.general.locale_gen"}, Check: true,
	Summary: "Generate or remove locales.",
	Notes:   "The host needs /etc/locale.gen and locale-gen, which Debian has in the package locales. Run on Debian 12.",
	Example: `- locale_gen:
    name: en_US.UTF-8`,
}

type localeArgs struct {
	Names []string `arg:"name" required:"true" doc:"Locales, as /usr/share/i18n/SUPPORTED names them."`
	State string   `arg:"state" choices:"present,absent" default:"present" doc:"Whether they are generated."`
}

const localeList = "/etc/locale.gen"

// localeKey is the same for every spelling of a locale: glibc reads UTF-8 as utf8.
func localeKey(name string) string {
	language, charset, _ := strings.Cut(name, ".")
	return language + "." + strings.ToLower(strings.ReplaceAll(charset, "-", ""))
}

// findLocale returns the index of the first line that names the locale, as a comment or not, or -1.
func findLocale(lines []string, name string) int {
	return slices.IndexFunc(lines, func(line string) bool { return namesLocale(line, name) })
}

func namesLocale(line, name string) bool {
	f := strings.Fields(strings.TrimLeft(line, "# \t"))
	return len(f) > 0 && len(f) <= 2 && localeKey(f[0]) == localeKey(name)
}

func runLocale(ctx context.Context, task *module.Task, a *localeArgs) (module.Result, error) {
	if err := tool.Word("name", a.Names...); err != nil {
		return module.Result{}, err
	}
	answers, err := tool.Probe(ctx, task, "[ -f "+localeList+" ]", "locale -a", "cat /usr/share/i18n/SUPPORTED /usr/local/share/i18n/SUPPORTED")
	if err != nil {
		return module.Result{}, err
	}
	if !answers[0].OK() {
		return module.Result{}, errors.New("the host has no " + localeList + "; install the package locales")
	}
	generated, supported, present := tool.Lines(answers[1].Stdout), tool.Lines(answers[2].Stdout), a.State == "present"
	var entries []string
	for _, name := range a.Names {
		has, i := findLocale(generated, name) >= 0, findLocale(supported, name)
		switch {
		case has == present && (has || i >= 0):
		case i < 0:
			return module.Result{}, fmt.Errorf("%s is not a locale that the host can generate; see /usr/share/i18n/SUPPORTED", name)
		default:
			entries = append(entries, supported[i])
		}
	}
	result := module.Result{Changed: entries != nil, Data: value.NewMap("name", value.Of(a.Names), "mechanism", "glibc")}
	if !result.Changed {
		return result, nil
	}
	written, err := tool.Edit(ctx, task, localeList, false, func(old string) (string, error) {
		return tool.Text(switchLocales(tool.Lines(old), entries, present)), nil
	})
	if result.Diffs = written.Diffs; err != nil || task.Check {
		return result, err
	}
	return result, tool.Do(ctx, task, "generate the locales", remote.Argv("locale-gen"))
}

// switchLocales turns entries ("NAME CHARSET") on or off in the lines of locale.gen.
func switchLocales(lines, entries []string, on bool) []string {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, " ")
		for i, line := range lines {
			if namesLocale(line, name) && !strings.HasPrefix(line, "#") {
				lines[i] = "# " + line
			}
		}
		if i := findLocale(lines, name); on && i >= 0 {
			lines[i] = entry
		} else if on {
			lines = append(lines, entry)
		}
	}
	return lines
}
