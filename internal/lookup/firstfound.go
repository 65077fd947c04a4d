package lookup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/value"
)

type firstFoundOptions struct {
	Files value.Value `arg:"files"`
	Paths value.Value `arg:"paths"`
	Skip  bool        `arg:"skip"`
}

// search gathers the names that first_found tries. A mapping among the terms replaces the options from there on.
type search struct {
	options *firstFoundOptions
	names   []string
}

func firstFound(_ context.Context, c *call) (value.List, error) {
	options, err := decode[firstFoundOptions](c.options)
	if err != nil {
		return nil, err
	}
	s := &search{options: options}
	if len(c.terms) == 0 {
		err = s.addFiles(options.Files)
	} else {
		err = s.add(c.terms)
	}
	if err != nil {
		return nil, err
	}
	var tried []string
	for _, name := range s.names {
		path, err := c.find(c.Subfolder, name)
		if missing, ok := errors.AsType[*notFoundError](err); ok {
			tried = append(tried, missing.tried...)
			continue
		}
		return value.List{filepath.Clean(path)}, err
	}
	switch {
	case s.options.Skip:
		return nil, nil
	case len(tried) == 0:
		return nil, fmt.Errorf("it was given no name to look for, or only ones with undefined variables: %w", fs.ErrNotExist)
	}
	return nil, &notFoundError{"any of the files (skip=true allows that)", tried}
}

func (s *search) add(term value.Value) (err error) {
	switch term := term.(type) {
	case string:
		return s.addFiles(term)
	case *value.Map:
		if s.options, err = decode[firstFoundOptions](term); err != nil {
			return err
		}
		return s.addFiles(s.options.Files)
	case value.List:
		for i := 0; err == nil && i < len(term); i++ {
			err = s.add(term[i])
		}
		return err
	}
	return fmt.Errorf("%s is not a name, a list or a mapping", value.Repr(term))
}

func (s *search) addFiles(files value.Value) error {
	names, err := splitNames(files, ",;")
	if err != nil {
		return err
	}
	folders, err := splitNames(s.options.Paths, ",:;")
	if len(folders) == 0 {
		s.names = append(s.names, names...)
	}
	for _, folder := range folders {
		for _, name := range names {
			if !filepath.IsAbs(name) {
				name = strings.TrimSuffix(folder, "/") + "/" + name
			}
			s.names = append(s.names, name)
		}
	}
	return err
}

func splitNames(v value.Value, separators string) (names []string, err error) {
	for _, item := range flattenAll(value.List{v}) {
		if text, ok := item.(string); ok {
			names = append(names, strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
		} else if item != nil {
			return nil, fmt.Errorf("%s is not the name of a file or folder", value.Repr(item))
		}
	}
	return names, nil
}
