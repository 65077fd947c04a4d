package lookup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

type csvOptions struct {
	File      string      `arg:"file" default:"ansible.csv"`
	Column    int         `arg:"col" default:"1"`
	KeyColumn int         `arg:"keycol"`
	Delimiter string      `arg:"delimiter" default:"TAB"`
	Default   value.Value `arg:"default"`
	Encoding  string      `arg:"encoding" default:"utf-8"`
}

func csvFile(_ context.Context, c *call) (value.List, error) {
	if len(c.terms) == 0 {
		return nil, errors.New("it needs a key to look up")
	}
	return eachText(c, func(term string, _ *csvOptions) (value.List, error) {
		key, o, err := decodeKeyed[csvOptions](c, term)
		if err != nil {
			return nil, err
		}
		if o.Delimiter == "TAB" {
			o.Delimiter = "\t"
		} else if utf8.RuneCountInString(o.Delimiter) != 1 {
			return nil, fmt.Errorf("the delimiter %q must be one character, or TAB", o.Delimiter)
		}
		text, path, err := c.readText(o.File, o.Encoding)
		if err != nil {
			return nil, err
		}
		for line, row := range csvRows(text, o.Delimiter) {
			found, err := column(row, o.KeyColumn)
			if err == nil && found != key {
				continue
			} else if err == nil {
				found, err = column(row, o.Column)
			}
			if err != nil {
				return nil, &value.Error{Pos: value.Pos{File: path, Line: line}, Err: err}
			}
			return value.List{found}, nil
		}
		return defaults(o.Default), nil
	})
}

// defaults gives the results for a key that is not there: a list stands for its items, and none for nothing.
func defaults(fallback value.Value) value.List {
	if fallback == nil {
		return nil
	}
	return asList(fallback)
}

func column(row []string, index int) (string, error) {
	if index >= len(row) || index < -len(row) {
		return "", fmt.Errorf("there is no column %d (they count from 0) in a row of %d; is the delimiter right?", index, len(row))
	}
	return row[(index+len(row))%len(row)], nil
}

// csvRows yields each row that is not empty, with its line. encoding/csv would
// not do: text after a closing quote is an error to it, or else swallows the row.
func csvRows(text, delimiter string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		for line := 1; text != ""; {
			var row []string
			rest := text
			for more := rest[0] != '\n'; more; {
				var field string
				field, rest = csvField(rest, delimiter)
				row = append(row, field)
				rest, more = strings.CutPrefix(rest, delimiter)
			}
			if row != nil && !yield(line, row) {
				return
			}
			rest = strings.TrimPrefix(rest, "\n")
			line, text = line+strings.Count(text[:len(text)-len(rest)], "\n"), rest
		}
	}
}

func csvField(text, delimiter string) (field, rest string) {
	var quoted []string
	for strings.HasPrefix(text, `"`) {
		field, text, _ = strings.Cut(text[1:], `"`)
		quoted = append(quoted, field)
	}
	end := strings.IndexAny(text, delimiter+"\n")
	if end < 0 {
		end = len(text)
	}
	return strings.Join(quoted, `"`) + text[:end], text[end:]
}
