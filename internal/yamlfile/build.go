package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

const (
	maxDepth = 200
	// maxAliased bounds the values that aliases repeat. They share memory here, but not once rendered.
	maxAliased = 2_000_000
	// bytesPerValue makes a long text count as several values.
	bytesPerValue = 64
)

var knownTags = []string{"!unsafe", "!vault", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary",
	"!!timestamp", "!!seq", "!!map", "!!set", "!!omap", "!!pairs"}

// builder turns one file into values.
type builder struct {
	path string
	keys *vault.Keyring
	warn func(string)
	// literal is set while text is never a template: in data, and under !unsafe.
	literal bool
	// authored allows Ansible's own tags.
	authored bool
	// pythonJSON is set for JSON with NaN or Infinity, which Python writes and encoding/json refuses.
	pythonJSON bool

	anchors        map[*yaml.Node]*anchored
	size, aliased  int
	depth, deepest int
}

// anchored is what an anchor stands for. It is nil in builder.anchors while it is being built.
type anchored struct {
	value        value.Value
	size, height int
}

func (b *builder) pos(line int) value.Pos { return value.Pos{File: b.path, Line: line} }

func (b *builder) errorf(line int, format string, args ...any) error {
	if b.path == "" && line > 0 {
		format = fmt.Sprintf("line %d: %s", line, format)
	}
	return value.Errorf(b.pos(line), format, args...)
}

func (b *builder) text(text string, line int) value.Value {
	if b.literal {
		return text
	}
	return value.Authored(text, b.pos(line))
}

func (b *builder) reach(depth, line int) error {
	if b.deepest = max(b.deepest, depth); depth > maxDepth {
		return b.errorf(line, "lists and mappings are nested deeper than the limit of %d levels", maxDepth)
	}
	return nil
}

func (b *builder) build(n *yaml.Node) (value.Value, error) {
	switch {
	case n.Kind == yaml.DocumentNode:
		return b.build(n.Content[0])
	case n.Kind == yaml.AliasNode:
		return b.alias(n)
	case n.Anchor == "":
		return b.tagged(n)
	}
	if b.anchors == nil {
		b.anchors = map[*yaml.Node]*anchored{}
	}
	size, deepest := b.size, b.deepest
	b.anchors[n], b.deepest = nil, b.depth
	v, err := b.tagged(n)
	b.anchors[n] = &anchored{v, b.size - size, b.deepest - b.depth}
	b.deepest = max(b.deepest, deepest)
	return v, err
}

func (b *builder) alias(n *yaml.Node) (value.Value, error) {
	target := b.anchors[n.Alias]
	if target == nil {
		return nil, b.errorf(n.Line, "the alias *%s is inside the value that it stands for", n.Value)
	}
	b.size += target.size
	if b.aliased += target.size; b.aliased > maxAliased {
		return nil, b.errorf(n.Line, "aliases repeat more than the limit of %d values", maxAliased)
	}
	return target.value, b.reach(b.depth+target.height, n.Line)
}

func (b *builder) tagged(n *yaml.Node) (value.Value, error) {
	b.size += 1 + len(n.Value)/bytesPerValue
	tag := ""
	if n.Style&yaml.TaggedStyle != 0 {
		tag = n.Tag
	}
	switch {
	case tag == "!unsafe" && b.authored:
		defer func(was bool) { b.literal = was }(b.literal)
		b.literal = true
		if n.Kind == yaml.ScalarNode {
			// The tag hides the quotes, so that `!unsafe "1"` is a number to Ansible.
			return b.plain(n), nil
		}
		tag = ""
	case (tag == "!vault" || tag == "!vault-encrypted") && b.authored:
		if n.Kind != yaml.ScalarNode {
			return nil, b.errorf(n.Line, "!vault must be followed by the text that ansible-vault encrypt_string printed")
		}
		return &vault.Value{Ciphertext: n.Value, Pos: b.pos(n.Line), Keys: b.keys}, nil
	}
	if n.Kind == yaml.ScalarNode {
		return b.scalar(n, tag)
	}
	b.depth++
	defer func() { b.depth-- }()
	if err := b.reach(b.depth, n.Line); err != nil {
		return nil, err
	}
	return b.collection(n, tag)
}

func (b *builder) collection(n *yaml.Node, tag string) (value.Value, error) {
	isList := n.Kind == yaml.SequenceNode
	for i, item := range n.Content {
		// The library reads {name:} as the key "name:".
		bare := isList || i%2 == 1 || n.Content[i+1].Value == "" && n.Content[i+1].Tag == "!!null"
		if bare && n.Style&yaml.FlowStyle != 0 && item.Style == 0 && strings.HasSuffix(item.Value, ":") {
			return nil, b.errorf(item.Line, "put a space after the colon of a key, or quotes around text that ends in a colon")
		}
	}
	switch {
	case isList && (tag == "" || tag == "!!seq"):
		return b.list(n.Content)
	case isList && (tag == "!!omap" || tag == "!!pairs"):
		return b.pairs(n)
	case !isList && (tag == "" || tag == "!!map"):
		return b.mapping(n)
	case !isList && tag == "!!set":
		m, err := b.mapping(n)
		members := value.List{}
		for key := range m.All() {
			members = append(members, key)
		}
		return members, err
	}
	return nil, b.badTag(n)
}

func (b *builder) badTag(n *yaml.Node) error {
	if slices.Contains(knownTags, n.Tag) {
		return b.errorf(n.Line, "this value cannot be read as %s", n.Tag)
	}
	hint := suggest.Hint(n.Tag, knownTags)
	if hint == "" {
		hint = "; put quotes around text that starts with !"
	}
	return b.errorf(n.Line, "unknown YAML tag %q%s", n.Tag, hint)
}

func (b *builder) list(nodes []*yaml.Node) (items value.List, err error) {
	items = make(value.List, len(nodes))
	for i := 0; err == nil && i < len(nodes); i++ {
		items[i], err = b.build(nodes[i])
	}
	return items, err
}

func (b *builder) pairs(n *yaml.Node) (pairs value.List, err error) {
	pairs = make(value.List, len(n.Content))
	for i, item := range n.Content {
		if item.Kind != yaml.MappingNode || len(item.Content) != 2 {
			return nil, b.errorf(item.Line, "each item of %s must be one key with its value", n.Tag)
		}
		if pairs[i], err = b.list(item.Content); err != nil {
			return nil, err
		}
	}
	return pairs, nil
}

func (b *builder) mapping(n *yaml.Node) (*value.Map, error) {
	own := &value.Map{Pos: b.pos(n.Line)}
	var merged []*value.Map
	for pair := range slices.Chunk(n.Content, 2) {
		line := pair[0].Line
		key, err := b.key(pair[0], n)
		if err != nil {
			return nil, err
		}
		v, err := b.build(pair[1])
		if err != nil {
			return nil, err
		}
		if pair[0].Tag != "!!merge" {
			b.set(own, key, v, line)
			continue
		}
		bases, ok := v.(value.List)
		if !ok {
			bases = value.List{v}
		}
		for _, base := range slices.Backward(bases) {
			m, ok := base.(*value.Map)
			if !ok {
				return nil, b.errorf(line, "<< takes a mapping or a list of mappings")
			}
			merged = append(merged, m)
		}
	}
	if merged == nil {
		return own, nil
	}
	all := &value.Map{Pos: own.Pos}
	for _, m := range append(merged, own) {
		for key, v := range m.All() {
			all.SetAt(key, v, m.KeyPos(key).Line)
		}
	}
	return all, nil
}

func (b *builder) key(n, parent *yaml.Node) (value.Value, error) {
	if n.Kind == yaml.MappingNode && n.Style&parent.Style&yaml.FlowStyle != 0 {
		return nil, b.errorf(n.Line, "%s", hintTemplate)
	}
	if n.Tag == "!!merge" {
		return n.Value, nil
	}
	key, err := b.build(n)
	switch key.(type) {
	case value.List, *value.Map, *vault.Value:
		return nil, b.errorf(n.Line, "a key must be text, a number or a boolean")
	}
	return key, err
}

func (b *builder) set(m *value.Map, key, v value.Value, line int) {
	if b.warn != nil && m.Has(key) {
		b.warn(fmt.Sprintf("%s: the key %s is also on line %d; only the last value is used",
			b.pos(line), value.Repr(key), m.KeyPos(key).Line))
	}
	m.SetAt(key, v, line)
}
