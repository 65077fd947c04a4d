package lookup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

// read returns the decrypted content of a file, and its path.
func (c *call) read(name string) (data []byte, path string, err error) {
	if path, err = c.find("files", name); err != nil {
		return nil, "", err
	}
	file, err := c.Files.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if data, err = textfile.ReadAll(file); err == nil && c.Decrypt != nil {
		data, err = c.Decrypt(data)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	return data, path, nil
}

// readText is read for a file that is to be parsed.
func (c *call) readText(name, encoding string) (text, path string, err error) {
	data, path, err := c.read(name)
	if err != nil {
		return "", "", err
	}
	if !slices.Contains([]string{"utf-8", "utf8", "utf_8", "utf-8-sig"}, strings.ToLower(encoding)) {
		text, err = python(func() string { return py.Decode(string(data), encoding) })
		data = []byte(text)
	}
	if err == nil {
		text, err = textfile.Decode(data)
	}
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", path, err)
	}
	return text, path, nil
}

// python turns the panic by which package py fails into an error.
func python(compute func() string) (text string, err error) {
	defer func() {
		if raised := recover(); raised != nil {
			marker, ok := raised.(*py.Marker)
			if !ok {
				panic(raised)
			}
			err = marker.Err
		}
	}()
	return compute(), nil
}

type fileOptions struct {
	Lstrip bool `arg:"lstrip"`
	Rstrip bool `arg:"rstrip" default:"true"`
}

func file(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(name string, options *fileOptions) (value.List, error) {
		data, _, err := c.read(name)
		text := string(data)
		if options.Lstrip {
			text = strings.TrimLeftFunc(text, py.IsSpace)
		}
		if options.Rstrip {
			text = strings.TrimRightFunc(text, py.IsSpace)
		}
		return value.List{text}, err
	})
}

func unvault(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(name string, _ *noOptions) (value.List, error) {
		data, _, err := c.read(name)
		return value.List{string(data)}, err
	})
}

type templateOptions struct {
	Vars          *value.Map `arg:"template_vars"`
	TrimBlocks    bool       `arg:"trim_blocks" default:"true"`
	VariableStart string     `arg:"variable_start_string"`
	VariableEnd   string     `arg:"variable_end_string"`
	CommentStart  string     `arg:"comment_start_string"`
	CommentEnd    string     `arg:"comment_end_string"`
	// Ansible too accepts these two and does nothing with them.
	ConvertData bool `arg:"convert_data"`
	Native      bool `arg:"jinja2_native"`
}

func template(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(name string, o *templateOptions) (value.List, error) {
		if c.RenderFile == nil {
			return nil, errOnlyInTasks
		}
		path, err := c.find("templates", name)
		if err != nil {
			return nil, err
		}
		rendered, err := c.RenderFile(path, module.TemplateOptions{
			TrimBlocks: o.TrimBlocks, VariableStart: o.VariableStart, VariableEnd: o.VariableEnd,
			CommentStart: o.CommentStart, CommentEnd: o.CommentEnd,
		}, o.Vars)
		return value.List{rendered}, err
	})
}
