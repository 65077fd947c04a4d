package files

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// textEncoding converts between a file's bytes and UTF-8. With no codec the bytes pass through.
type textEncoding struct {
	name      string
	codec     encoding.Encoding
	onlyASCII bool
}

var encodingSpellings = strings.NewReplacer("-", "", "_", "", " ", "", "windows", "cp", "ibm code page", "cp")

func findEncoding(name string) (textEncoding, error) {
	found := textEncoding{name: name}
	switch key := encodingSpellings.Replace(strings.ToLower(name)); key {
	case "", "utf8":
	case "ascii", "usascii":
		found.onlyASCII = true
	case "latin1", "latin":
		found.codec = charmap.ISO8859_1
	case "utf8sig":
		found.codec = unicode.UTF8BOM
	case "utf16":
		found.codec = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case "utf16le":
		found.codec = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case "utf16be":
		found.codec = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	default:
		for _, codec := range charmap.All {
			if encodingSpellings.Replace(strings.ToLower(fmt.Sprint(codec))) == key {
				found.codec = codec
				return found, nil
			}
		}
		return found, fmt.Errorf("the encoding %q is not supported; kk knows utf-8, utf-16, ascii and single-byte ones such as latin-1 and cp1252", name)
	}
	return found, nil
}

func (e textEncoding) decode(data string) (string, error) {
	if e.codec == nil {
		return data, nil
	}
	text, err := e.codec.NewDecoder().String(data)
	if err != nil || strings.ContainsRune(text, utf8.RuneError) {
		return "", fmt.Errorf("the file is not valid %s", e.name)
	}
	return text, nil
}

func (e textEncoding) encode(text string) (string, error) {
	var err error
	if e.codec != nil {
		text, err = e.codec.NewEncoder().String(text)
	}
	if err != nil || e.onlyASCII && strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return "", fmt.Errorf("the text has characters that %s lacks", e.name)
	}
	return text, nil
}
