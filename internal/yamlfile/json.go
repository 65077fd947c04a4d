package yamlfile

import (
	"encoding/json"
	"strconv"
	"strings"

	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

// jsonReader reads valid JSON, which YAML 1.1 would get wrong in places: 1e3, tabs, surrogate pairs.
type jsonReader struct {
	*builder
	source  string
	decoder *json.Decoder
	offset  int
	line    int
}

// file reads text as JSON if it is that, and otherwise as YAML.
func (b *builder) file(text string) (value.Value, error) {
	switch {
	case len(text) > textfile.MaxSize:
	case json.Valid([]byte(text)):
		return b.json(text)
	case strings.Contains(text, "NaN"), strings.Contains(text, "Infinity"):
		_, err := value.FromJSON([]byte(text))
		b.pythonJSON = err == nil
	}
	return b.document(text)
}

func (b *builder) json(text string) (value.Value, error) {
	r := &jsonReader{builder: b, source: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	r.decoder.UseNumber()
	return r.value()
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	r.line += strings.Count(r.source[r.offset:end], "\n")
	r.offset = end
	if err != nil {
		return nil, r.errorf(r.line, "invalid JSON: %w", err)
	}
	return token, nil
}

func (r *jsonReader) value() (value.Value, error) {
	token, err := r.token()
	switch token := token.(type) {
	case string:
		return r.text(token, r.line), nil
	case json.Number:
		if number, ok := toInt(string(token)); ok {
			return number, nil
		}
		// The syntax is valid, and a number out of range is infinite.
		number, _ := strconv.ParseFloat(string(token), 64)
		return number, nil
	case json.Delim:
		r.depth++
		defer func() { r.depth-- }()
		if err := r.reach(r.depth, r.line); err != nil {
			return nil, err
		}
		if token == '[' {
			return r.array()
		}
		return r.object()
	}
	return token, err
}

func (r *jsonReader) array() (value.Value, error) {
	items := value.List{}
	for r.decoder.More() {
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.token()
	return items, err
}

func (r *jsonReader) object() (value.Value, error) {
	m := &value.Map{Pos: r.pos(r.line)}
	for r.decoder.More() {
		key, err := r.value()
		if err != nil {
			return nil, err
		}
		line := r.line
		v, err := r.value()
		if err != nil {
			return nil, err
		}
		r.set(m, key, v, line)
	}
	_, err := r.token()
	return r.unwrap(m), err
}

// unwrap reads the objects that stand in JSON for !unsafe and !vault.
func (r *jsonReader) unwrap(m *value.Map) value.Value {
	if m.Len() != 1 {
		return m
	}
	switch text := m.At("__ansible_unsafe").(type) {
	case string:
		return text
	case value.Template:
		return text.Text
	}
	if text, ok := m.At("__ansible_vault").(string); ok {
		return &vault.Value{Ciphertext: text, Pos: m.Pos, Keys: r.keys}
	}
	return m
}
