package files

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/value"
)

// Criteria are what find asks of a file.
type Criteria struct {
	Patterns      []string    `arg:"patterns,pattern" doc:"Globs, of which a name must match one."`
	Excludes      []string    `arg:"excludes,exclude" doc:"Globs, of which a name must match none."`
	UseRegex      bool        `arg:"use_regex" doc:"patterns and excludes are regular expressions, matched at the start of a name."`
	Hidden        bool        `arg:"hidden" doc:"Include names that start with a dot."`
	FileType      string      `arg:"file_type" choices:"any,directory,file,link" default:"file" doc:"The kind of file."`
	Age           string      `arg:"age" doc:"The least age, or if negative the greatest, with s, m, h, d or w."`
	AgeStamp      string      `arg:"age_stamp" choices:"atime,ctime,mtime" default:"mtime" doc:"The time that age is counted from."`
	Size          string      `arg:"size" doc:"A file's least size, or if negative its greatest, with b, k, m, g or t."`
	Mode          value.Value `arg:"mode" doc:"The permissions, as octal or symbolic text."`
	ExactMode     bool        `arg:"exact_mode" default:"true" doc:"If false, any one of mode's bits is enough."`
	Contains      *string     `arg:"contains" doc:"A pattern that the start of some line must match. It applies only if file_type is file."`
	ReadWholeFile bool        `arg:"read_whole_file" doc:"Search for contains anywhere in the whole text."`
	Encoding      string      `arg:"encoding" doc:"The encoding of the files that contains reads."`

	age, size float64
	mode      remote.Mode
	contains  *pyregexp.Regexp
	encoding  textEncoding
}

func (c *Criteria) prepare() error {
	if _, isText := c.Mode.(string); c.Mode != nil && !isText {
		return errors.New(`mode must be text, such as "0644"`)
	}
	var errs [5]error
	c.age, errs[0] = parseQuantity("age", c.Age, "smhdw", 1, 60, 3600, 86400, 604800)
	c.size, errs[1] = parseQuantity("size", c.Size, "bkmgt", 1, 1<<10, 1<<20, 1<<30, 1<<40)
	c.mode, errs[2] = remote.ParseMode(c.Mode)
	c.encoding, errs[3] = findEncoding(c.Encoding)
	if c.Contains != nil {
		c.contains, errs[4] = compile("contains", *c.Contains, 0)
	}
	return errors.Join(errs[:]...)
}

func parseQuantity(argument, text, units string, factors ...float64) (float64, error) {
	if text == "" {
		return 0, nil
	}
	digits, factor := strings.ToLower(text), 1.0
	if unit := strings.IndexByte(units, digits[len(digits)-1]); unit >= 0 {
		digits, factor = digits[:len(digits)-1], factors[unit]
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s %q is not a whole number followed by at most one of the letters %s", argument, text, units)
	}
	return float64(n) * factor, nil
}

// within reads a negative bound as "at most".
func within(amount, bound float64) bool {
	return bound >= 0 && amount >= bound || bound < 0 && amount <= -bound
}

var fileTypes = map[string]remote.Kind{"directory": remote.Directory, "file": remote.Regular, "link": remote.Symlink}

func (c *Criteria) accepts(e remote.Entry, now float64) (bool, error) {
	name, stamp, bits := path.Base(e.Name), e.Mtime, c.mode.Apply(0, false, 0)
	switch c.AgeStamp {
	case "atime":
		stamp = e.Atime
	case "ctime":
		stamp = e.Ctime
	}
	switch {
	case !c.Hidden && strings.HasPrefix(name, "."),
		c.FileType != "any" && !e.Is(fileTypes[c.FileType]),
		c.Age != "" && !within(now-math.Floor(stamp), c.age),
		e.Is(remote.Regular) && !within(float64(e.Size), c.size),
		!c.mode.IsZero() && (c.ExactMode && e.Perm != bits || !c.ExactMode && e.Perm&bits == 0):
		return false, nil
	}
	included, err := c.matchesAny(c.Patterns, name)
	excluded, excludeErr := c.matchesAny(c.Excludes, name)
	return (included || len(c.Patterns) == 0) && !excluded, cmp.Or(err, excludeErr)
}

func (c *Criteria) matchesAny(patterns []string, name string) (bool, error) {
	for _, pattern := range patterns {
		if !c.UseRegex {
			if globMatch(pattern, name) {
				return true, nil
			}
			continue
		}
		re, err := compile("patterns or excludes", pattern, 0)
		if err != nil {
			return false, err
		}
		if match, err := re.Match(name); match != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

func (c *Criteria) acceptsContent(data string) (bool, error) {
	text, err := c.encoding.decode(data)
	if err != nil {
		return false, err
	}
	if text = unifyNewlines(text); c.ReadWholeFile {
		return searcher(c.contains)(text)
	}
	for line := range strings.Lines(text) {
		if match, err := c.contains.Match(line); match != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}
