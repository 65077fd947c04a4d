package textfile

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	const clean = "a: é😀\n\nb: 1\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"CRLF":            windows,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":        inUTF16("\ufeff"+windows, binary.LittleEndian),
		"UTF-16BE":        inUTF16("\ufeff"+clean, binary.BigEndian),
		"UTF-16LE no BOM": inUTF16(clean, binary.LittleEndian),
		"UTF-16BE no BOM": inUTF16(clean, binary.BigEndian),
	} {
		if got, err := Decode([]byte(saved)); got != clean || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for _, data := range []string{"\xff\xfea\x00b", "\xff\xfe\x00\x00a\x00\x00\x00", "\x7fELF\x02\x01\x00"} {
		if got, err := Decode([]byte(data)); err == nil {
			t.Errorf("%q gives %q", data, got)
		}
	}
}

func TestAnEndlessFileIsRefused(t *testing.T) {
	if _, err := ReadAll(rand.NewChaCha8([32]byte{})); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
