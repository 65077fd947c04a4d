package lookup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

const (
	defaultSection    = "DEFAULT"
	propertiesSection = "java_properties"
	maxInterpolation  = 10
)

type iniOptions struct {
	File          string      `arg:"file" default:"ansible.ini"`
	Type          string      `arg:"type" default:"ini" choices:"ini,properties"`
	Section       string      `arg:"section" default:"global"`
	Regexp        bool        `arg:"re"`
	Default       value.Value `arg:"default"`
	Encoding      string      `arg:"encoding" default:"utf-8"`
	CaseSensitive bool        `arg:"case_sensitive"`
	AllowNoValue  bool        `arg:"allow_no_value,allow_none"`
	Interpolation bool        `arg:"interpolation" default:"true"`
}

func ini(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(term string, _ *iniOptions) (value.List, error) {
		key, inline := splitINITerm(term)
		if key == "" {
			return nil, errNoKey
		}
		o, err := decode[iniOptions](c.options, inline)
		if err != nil {
			return nil, err
		}
		text, path, err := c.readText(o.File, o.Encoding)
		if err != nil {
			return nil, err
		}
		section, err := o.parse(text, path)
		if err != nil {
			return nil, err
		}
		return o.get(section, key)
	})
}

// splitINITerm knows no quoting, as in Ansible: a value runs on to the next word with an equals sign.
func splitINITerm(term string) (key string, options *value.Map) {
	options, name := value.NewMap(), ""
	for word := range strings.FieldsSeq(term) {
		if before, after, ok := strings.Cut(word, "="); ok {
			name = before
			options.Set(name, after)
		} else if name != "" {
			options.Set(name, value.String(options.At(name))+" "+word)
		} else {
			key = strings.TrimSpace(key + " " + word)
		}
	}
	return key, options
}

func (o *iniOptions) fold(key string) string {
	if o.CaseSensitive {
		return key
	}
	return strings.ToLower(key)
}

// parse reads the dialect of Python's configparser, and returns the wanted section on top of DEFAULT.
func (o *iniOptions) parse(text, path string) (*value.Map, error) {
	p := &iniParser{options: o, sections: map[string]*value.Map{defaultSection: value.NewMap()}}
	wanted := o.Section
	if o.Type == "properties" {
		wanted, p.section = propertiesSection, value.NewMap()
		p.sections[wanted] = p.section
	}
	for i, line := range strings.Split(text, "\n") {
		if err := p.read(line); err != nil {
			return nil, &value.Error{Pos: value.Pos{File: path, Line: i + 1}, Err: err}
		}
	}
	if p.sections[wanted] == nil {
		return nil, fmt.Errorf("%s has no section %q%s", path, wanted, suggest.Hint(wanted, slices.Collect(maps.Keys(p.sections))))
	}
	merged := p.sections[defaultSection].Clone()
	merged.Update(p.sections[wanted])
	return merged, nil
}

type iniParser struct {
	options  *iniOptions
	sections map[string]*value.Map
	section  *value.Map
	// key's value goes on in any line that is indented further than indent.
	key    string
	indent int
	value  strings.Builder
	blanks int
}

func (p *iniParser) read(line string) error {
	text := strings.TrimSpace(line)
	indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
	switch {
	case text == "":
		p.blanks++
		return nil
	case text[0] == '#' || text[0] == ';':
		return nil
	case p.key != "" && indent > p.indent:
		if p.section.At(p.key) == nil {
			return fmt.Errorf("the line is indented as if it continued %q, which has no value", p.key)
		}
		p.value.WriteString(strings.Repeat("\n", p.blanks+1) + text)
		p.section.Set(p.key, p.value.String())
		p.blanks = 0
		return nil
	}
	p.key, p.indent, p.blanks = "", indent, 0
	if end := strings.LastIndex(text, "]"); text[0] == '[' && end > 1 {
		return p.startSection(text[1:end])
	}
	return p.startKey(text)
}

func (p *iniParser) startSection(name string) error {
	if p.sections[name] == nil {
		p.sections[name] = value.NewMap()
	} else if name != defaultSection {
		return fmt.Errorf("the section %q is there twice", name)
	}
	p.section = p.sections[name]
	return nil
}

func (p *iniParser) startKey(text string) error {
	var v value.Value
	key := text
	if at := strings.IndexAny(text, "=:"); at >= 0 {
		p.value.Reset()
		p.value.WriteString(strings.TrimSpace(text[at+1:]))
		key, v = strings.TrimSpace(text[:at]), p.value.String()
	}
	switch p.key = p.options.fold(key); {
	case p.section == nil:
		return errors.New("the line comes before any [section]; for a file without sections, use type=properties")
	case key == "":
		return errors.New("the line has no key")
	case v == nil && !p.options.AllowNoValue:
		return errors.New("the line has no = or :; allow_no_value=true accepts that")
	case p.section.Has(p.key):
		return fmt.Errorf("the key %q is there twice", p.key)
	}
	p.section.Set(p.key, v)
	return nil
}

func (o *iniOptions) get(section *value.Map, key string) (results value.List, err error) {
	names := []string{o.fold(key)}
	if o.Regexp {
		pattern, err := pyregexp.Compile(key, 0)
		if err != nil {
			return nil, err
		}
		if names, err = matching(section.Names(), pattern.Match); err != nil {
			return nil, err
		}
	} else if !section.Has(names[0]) && o.Default == nil {
		return value.List{""}, nil
	} else if !section.Has(names[0]) {
		return defaults(o.Default), nil
	} else if section.At(names[0]) == nil {
		return nil, nil
	}
	for _, name := range names {
		text, _ := section.At(name).(string)
		if o.Interpolation {
			if text, err = o.interpolate(section, text, 1); err != nil {
				return nil, fmt.Errorf("the value of %q: %w; interpolation=false takes it as it is", name, err)
			}
		}
		results = append(results, text)
	}
	return results, nil
}

// interpolate fills in %(key)s and %%.
func (o *iniOptions) interpolate(section *value.Map, text string, depth int) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "%")
		if out.WriteString(before); !found {
			return out.String(), nil
		}
		if text, found = strings.CutPrefix(rest, "%"); found {
			out.WriteString("%")
			continue
		}
		name, after, closed := strings.Cut(rest, ")s")
		name, opened := strings.CutPrefix(name, "(")
		referred, ok := section.At(o.fold(name)).(string)
		switch {
		case !opened || !closed:
			return "", errors.New("a % must start %% or %(key)s")
		case !ok:
			return "", fmt.Errorf("it refers to %q, which has no value", name)
		case depth > maxInterpolation || out.Len() > textfile.MaxSize:
			return "", errors.New("its references go too deep")
		}
		filled, err := o.interpolate(section, referred, depth+1)
		if err != nil {
			return "", err
		}
		out.WriteString(filled)
		text = after
	}
}
