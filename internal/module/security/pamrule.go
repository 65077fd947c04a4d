package security

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// pamRule is a line of a PAM service. A comment or a blank line has no kind.
type pamRule struct {
	kind, control, module string
	arguments             []string
	comment               string
}

var pamWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[(?:\\\]|[^\]])*\]|\S+`) })

// pamWords splits at spaces, but not between square brackets.
func pamWords(text string) []string { return pamWord().FindAllString(text, -1) }

// continued joins each line that ends in a backslash with the next, so that a rule is edited whole.
func continued(lines []string) []string {
	var joined []string
	for _, line := range lines {
		if last := len(joined) - 1; last >= 0 && strings.HasSuffix(joined[last], `\`) && !strings.Contains(joined[last], "#") {
			joined[last] += "\n" + line
		} else {
			joined = append(joined, line)
		}
	}
	return joined
}

func parseRule(line string) pamRule {
	text, _, _ := strings.Cut(line, "#")
	words := pamWords(strings.ReplaceAll(text, "\\\n", " "))
	if len(words) < 3 {
		return pamRule{kind: strings.Join(words, " ")}
	}
	return pamRule{kind: words[0], control: tidyControl(words[1]), module: words[2], arguments: words[3:], comment: line[len(text):]}
}

func firstRule(lines iter.Seq2[int, string]) pamRule {
	for _, line := range lines {
		if rule := parseRule(line); rule.kind != "" {
			return rule
		}
	}
	return pamRule{}
}

func (r pamRule) is(other pamRule) bool {
	return r.kind == other.kind && r.control == other.control && r.module == other.module
}

func (r pamRule) String() string {
	words := slices.Concat([]string{r.control, r.module}, r.arguments, []string{r.comment})
	return strings.TrimSpace(fmt.Sprintf("%-10s %s", r.kind, strings.Join(words, " ")))
}

func tidyControl(control string) string {
	return strings.NewReplacer("[ ", "[", " ]", "]", " = ", "=").Replace(strings.Join(strings.Fields(control), " "))
}

// checkControl refuses what PAM cannot read, since it then lets nobody in.
func checkControl(control string) error {
	const (
		result = `(success|default|ignore|abort|incomplete|maxtries|try_again|bad_item|perm_denied|no_module_data|new_authtok_reqd|` +
			`(open|symbol|service|system|buf|auth|session|cred|conv|authtok|authtok_recover)_err|(user|module)_unknown|conv_again|` +
			`(authinfo|cred)_unavail|(acct|cred|authtok)_expired|cred_insufficient|authtok_lock_busy|authtok_disable_aging)`
		action = `(ignore|bad|die|ok|done|reset|\d+)`
	)
	valid := regexp.MustCompile(`^(required|requisite|sufficient|optional|include|substack|definitive|\[(` + result + `=` + action + `\b ?)+\])$`)
	if !valid.MatchString(tidyControl(control)) {
		return fmt.Errorf("%q is not a PAM control such as required or [success=1 default=ignore]; see pam.conf(5)", control)
	}
	return nil
}
