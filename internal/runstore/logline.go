package runstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/event"
)

// A log piece is a ConfigMap with one JSON object on each line of logKey. It is rewritten as it
// grows and then made immutable, which tells readers to go on to the next. "seq" rises within a
// piece, and lets a reader skip what it has seen even though progress lines come and go.
const (
	logKey    = "events.jsonl"
	seqPrefix = `{"seq":`
	// sealFrom is small because each batch rewrites the piece.
	sealFrom = 64 << 10
	// maxLine and maxLogPiece keep a piece under the 1 MiB that a ConfigMap holds.
	maxLine     = 256 << 10
	maxLogPiece = 512 << 10
)

// logLine is an event, or a fragment of the JSON of one that is longer than maxLine.
type logLine struct {
	Seq int `json:"seq"`
	event.Event
	Fragment *fragment `json:"fragment,omitempty"`
}

type fragment struct {
	First bool   `json:"first,omitempty"`
	Last  bool   `json:"last,omitempty"`
	Data  []byte `json:"data"`
}

// entry is a line without its start, which holds the number that it has yet to be given.
type entry struct {
	rest []byte
	// progress is only of use to those who watch, and is dropped by the next batch.
	progress bool
	// transferTo is set on a Transfer event, which makes the host's earlier ones obsolete.
	transferTo string
}

func encodeEvent(e event.Event) ([]entry, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, fmt.Errorf("encoding a %s event: %w", e.Type, err)
	}
	// A raw Result may hold any bytes, and a ConfigMap only text.
	text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	progress := e.Type == event.Output || e.Type == event.Transfer
	if len(text) <= maxLine {
		line := entry{rest: text[1:], progress: progress}
		if e.Type == event.Transfer {
			line.transferTo = e.Host
		}
		return []entry{line}, nil
	}
	if progress {
		return nil, nil
	}
	var entries []entry
	chunks := slices.Collect(slices.Chunk(text, maxLine/2))
	for i, chunk := range chunks {
		part, err := json.Marshal(fragment{First: i == 0, Last: i == len(chunks)-1, Data: chunk})
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{rest: fmt.Appendf(nil, `"fragment":%s}`, part)})
	}
	return entries, nil
}

func (e entry) appendTo(text []byte, seq int) []byte {
	return fmt.Appendf(text, "%s%d,%s\n", seqPrefix, seq, e.rest)
}

// seqOf reads a line's number without parsing the rest.
func seqOf(line string) (int, error) {
	rest, found := strings.CutPrefix(line, seqPrefix)
	number, _, _ := strings.Cut(rest, ",")
	if !found {
		return 0, errors.New("a line has no number")
	}
	return strconv.Atoi(number)
}
