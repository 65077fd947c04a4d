package kv

import (
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile/recorded"
)

func isCommandKey(name string) bool {
	return slices.Contains([]string{"chdir", "creates", "executable", "stdin"}, name)
}

func asInAnsible(isKey func(string) bool) func(string) (value.Value, error) {
	return func(text string) (value.Value, error) {
		pairs, rest, err := Parse(text, value.Pos{}, isKey)
		if rest != "" {
			pairs.Set("_raw_params", rest)
		}
		return pairs, err
	}
}

func TestArgumentsSplitAsInAnsible(t *testing.T) { recorded.Check(t, "arguments", asInAnsible(nil)) }

func TestCommandsSplitAsInAnsible(t *testing.T) {
	recorded.Check(t, "commands", asInAnsible(isCommandKey))
}

func TestWordsSplitAsInPython(t *testing.T) {
	recorded.Check(t, "words", func(text string) (value.Value, error) {
		words, err := Words(text)
		return value.Of(words), err
	})
}

func TestWhatAnsibleSplitsBadlyStaysWhole(t *testing.T) {
	for _, text := range []string{
		"cat <<E\n one space\nE\n",
		"{{ x | default(a=1) }}",
		"echo {{ {'a':{'b':1}} | f( c=1 ) }}",
		"echo {{ '{{' }}",
		"echo {# it's #}",
	} {
		if pairs, rest, err := Parse(text, value.Pos{}, nil); err != nil || pairs.Len() > 0 || rest != text {
			t.Errorf("%q gives %s and %q, %v", text, value.Repr(pairs), rest, err)
		}
	}
}

func TestOnlyAuthorsWriteTemplates(t *testing.T) {
	const text = "a=1\nb='{{ x }}'"
	pairs, _, err := Parse(text, value.Pos{File: "/f", Line: 7}, nil)
	if want := (value.Template{Text: "{{ x }}", Pos: value.Pos{File: "/f", Line: 8}}); err != nil || pairs.At("b") != want {
		t.Errorf("got %#v, %v", pairs.At("b"), err)
	}
	pairs, _, err = ParseData(text+" c={{", value.Pos{}, nil)
	if err != nil || pairs.At("b") != "{{ x }}" || pairs.At("c") != "{{" {
		t.Errorf("got %s, %v", value.Repr(pairs), err)
	}
}

func TestErrorsHaveAPlace(t *testing.T) {
	_, _, err := Parse("a=1\nb='x", value.Pos{File: "/f", Line: 7}, nil)
	if err == nil || !strings.HasPrefix(err.Error(), "/f:8: the arguments have a ' that is never closed") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	recorded.Seed(f, "arguments")
	recorded.Seed(f, "commands")
	f.Fuzz(func(t *testing.T, text string) {
		if pairs, _, err := ParseData(text, value.Pos{}, nil); err == nil && !value.IsPlain(pairs) {
			t.Errorf("data is not plain: %#v", pairs)
		}
		_, rest, err := Parse(text, value.Pos{}, func(string) bool { return false })
		if err == nil && !strings.Contains(text, `\`) && strings.Trim(rest, " \n") != strings.Trim(text, " \n") {
			t.Errorf("free-form text became %q", rest)
		}
	})
}

func FuzzWords(f *testing.F) {
	recorded.Seed(f, "words")
	f.Fuzz(func(t *testing.T, text string) {
		words, err := Words(text)
		if err != nil {
			return
		}
		quoted := ""
		for _, word := range words {
			quoted += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		if again, err := Words(quoted); err != nil || !slices.Equal(again, words) {
			t.Errorf("%q, quoted and split again, is %q, %v", words, again, err)
		}
	})
}
