package tool

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// OneLine refuses text that would add a line to the file it is written to. It does not quote the text, which may be secret.
func OneLine(argument string, texts ...string) error {
	for _, text := range texts {
		if strings.ContainsAny(text, "\n\r\x00") {
			return fmt.Errorf("argument %q must not hold a line break or a NUL", argument)
		}
	}
	return nil
}

// Operand refuses names that a program would take for an option, or for nothing.
func Operand(argument string, names ...string) error {
	for _, name := range names {
		switch {
		case name == "":
			return fmt.Errorf("argument %q must not be empty", argument)
		case name[0] == '-':
			return fmt.Errorf("argument %q: %q would be taken for an option", argument, name)
		case strings.ContainsFunc(name, unicode.IsControl):
			return fmt.Errorf("argument %q: %q holds a control character", argument, name)
		}
	}
	return nil
}

// Word is Operand for names that fill one field of a line.
func Word(argument string, names ...string) error {
	for _, name := range names {
		if strings.ContainsFunc(name, unicode.IsSpace) {
			return fmt.Errorf("argument %q: %q must be one word", argument, name)
		}
	}
	return Operand(argument, names...)
}

// FileName refuses a name that would lead out of the folder it is meant for.
func FileName(argument, name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf("argument %q: %q must be a file's name, without a folder", argument, name)
	}
	return OneLine(argument, name)
}

// Refuse names the first of the arguments that was given, with the reason why it cannot be honoured.
func Refuse(reason string, given map[string]bool) error {
	for _, argument := range slices.Sorted(maps.Keys(given)) {
		if given[argument] {
			return fmt.Errorf("argument %q is not supported: %s", argument, reason)
		}
	}
	return nil
}
