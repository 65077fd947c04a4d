package gather

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

const (
	rpmLeadSize     = 96
	rpmMaxEntries   = 1 << 16
	rpmMaxData      = 64 << 20
	rpmStringType   = 6
	rpmTagVersion   = 1001
	rpmTagRelease   = 1002
	rpmTagArch      = 1022
	rpmSourceInLead = 1
)

// readRPM reads the second of the two headers that follow the lead. The first holds signatures.
func readRPM(r *bufio.Reader) (version, arch string, err error) {
	var lead [rpmLeadSize]byte
	if _, err := io.ReadFull(r, lead[:]); err != nil || string(lead[:4]) != "\xed\xab\xee\xdb" {
		return "", "", errors.New("it is not an RPM package")
	}
	if binary.BigEndian.Uint16(lead[6:]) == rpmSourceInLead {
		return "", "", errors.New("it is a source package, which cannot be installed")
	}
	if _, ok := readRPMHeader(r, 8); ok {
		if tags, ok := readRPMHeader(r, 1); ok {
			return tags[rpmTagVersion] + "-" + tags[rpmTagRelease], tags[rpmTagArch], nil
		}
	}
	return "", "", errors.New("it is cut short or damaged")
}

// readRPMHeader returns the tags that kk reads, from a header whose data is padded to a multiple of align.
func readRPMHeader(r io.Reader, align uint32) (tags map[uint32]string, ok bool) {
	var intro struct{ Magic, Reserved, Entries, Size uint32 }
	if binary.Read(r, binary.BigEndian, &intro) != nil || intro.Magic != 0x8eade801 || intro.Entries > rpmMaxEntries || intro.Size > rpmMaxData {
		return nil, false
	}
	entries := make([]struct{ Tag, Type, Offset, Count uint32 }, intro.Entries)
	if binary.Read(r, binary.BigEndian, entries) != nil {
		return nil, false
	}
	data := make([]byte, (intro.Size+align-1)/align*align)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, false
	}
	tags = map[uint32]string{}
	for _, e := range entries {
		if (e.Tag == rpmTagVersion || e.Tag == rpmTagRelease || e.Tag == rpmTagArch) && e.Type == rpmStringType && e.Offset < intro.Size {
			text, _, _ := bytes.Cut(data[e.Offset:], []byte{0})
			tags[e.Tag] = string(text)
		}
	}
	return tags, true
}
