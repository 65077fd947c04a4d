package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"kk.dev/kk/internal/manifest/shape"
	"kk.dev/kk/internal/value"
)

// spelling is what is lost when a document's text is turned into values.
type spelling struct {
	// repeated has an error for each key that a mapping holds twice, of which only the last would count.
	repeated []*value.Error
	// unquoted holds each scalar whose type YAML had to guess, by its path.
	unquoted map[string]string
}

// nodesOf returns the syntax of each document, as far as the library can read it unaided.
func nodesOf(text string) map[int]*yaml.Node {
	nodes := map[int]*yaml.Node{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		node := &yaml.Node{}
		if decoder.Decode(node) != nil {
			return nodes
		}
		nodes[len(nodes)] = node
	}
}

// spell fills s from n, which may be nil. It also notes the lines of lists' items, which values do not keep.
func (d *Document) spell(s *spelling, n *yaml.Node, path string) {
	switch {
	case n == nil:
	case n.Kind == yaml.DocumentNode:
		d.spell(s, n.Content[0], path)
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.lines[itemPath] = item.Line
			d.spell(s, item, itemPath)
		}
	case n.Kind == yaml.MappingNode:
		seen := map[string]int{}
		for i := 0; i < len(n.Content); i += 2 {
			key := n.Content[i]
			fieldPath := shape.Child(path, key.Value)
			if key.Tag == "!!merge" {
				fieldPath = path
			} else if first, twice := seen[key.Value]; twice {
				s.repeated = append(s.repeated, &value.Error{Pos: value.Pos{File: d.Pos.File, Line: key.Line},
					Err: fmt.Errorf("%s is also on line %d; merge the two, or remove one", fieldPath, first)})
			}
			seen[key.Value] = key.Line
			d.spell(s, n.Content[i+1], fieldPath)
		}
	case n.Kind == yaml.ScalarNode && n.Style == 0:
		s.unquoted[path] = n.Value
	}
}
