package remote

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Kind is the type bits of a file's mode.
type Kind uint32

// The kinds of file.
const (
	FIFO        Kind = 0o010000
	CharDevice  Kind = 0o020000
	Directory   Kind = 0o040000
	BlockDevice Kind = 0o060000
	Regular     Kind = 0o100000
	Symlink     Kind = 0o120000
	Socket      Kind = 0o140000
)

// Info is what stat says of a file. A nil *Info is a file that does not exist.
type Info struct {
	Kind Kind
	// Perm holds the twelve permission bits.
	Perm     uint32
	UID, GID int64
	// Owner and Group are empty for an id that has no name.
	Owner, Group                                       string
	Size, Links, Inode, Device, Blocks, BlockSize, Dev int64
	// The times are in seconds since 1970.
	Atime, Mtime, Ctime float64
}

const infoFields = 19

// parseInfo reads Prelude's $kk_s. It returns nil for anything else.
func parseInfo(line string) *Info {
	f := strings.Split(line, "|")
	if len(f) < infoFields {
		return nil
	}
	number := func(i, base int) int64 {
		n, _ := strconv.ParseUint(f[i], base, 64)
		return int64(n)
	}
	// Not every stat prints seconds with a fraction, but each has some format that shows it.
	seconds := func(i int) float64 {
		whole, _ := strconv.ParseFloat(f[i], 64)
		_, digits, _ := strings.Cut(f[i+3], ".")
		digits, _, _ = strings.Cut(digits, " ")
		fraction, _ := strconv.ParseFloat("0."+digits, 64)
		return whole + fraction
	}
	name := func(i, id int) string {
		if f[i] == "UNKNOWN" || f[i] == "("+f[id]+")" {
			return ""
		}
		return f[i]
	}
	mode, major, minor := uint32(number(0, 16)), number(17, 16), number(18, 16)
	return &Info{
		Kind: Kind(mode &^ 0o7777), Perm: mode & 0o7777, UID: number(1, 10), GID: number(2, 10), Size: number(3, 10),
		Owner: name(4, 1), Group: name(5, 2), Links: number(6, 10), Inode: number(7, 10), Device: number(8, 10),
		Blocks: number(9, 10), BlockSize: number(10, 10), Atime: seconds(11), Mtime: seconds(12), Ctime: seconds(13),
		Dev: major<<8 | minor&0xff | minor&^0xff<<12,
	}
}

// Is reports whether the file exists and is of this kind.
func (i *Info) Is(kind Kind) bool { return i != nil && i.Kind == kind }

// Mode is the permissions as the stat module spells them: "0644", "2750".
func (i *Info) Mode() string { return fmt.Sprintf("%04o", i.Perm) }

// State is the file module's word for the file.
func (i *Info) State() string {
	switch {
	case i == nil:
		return "absent"
	case i.Kind == Symlink:
		return "link"
	case i.Kind == Directory:
		return "directory"
	case i.Links > 1:
		return "hard"
	}
	return "file"
}

// Describe adds to data the keys that Ansible adds to any result that names an existing path.
func (i *Info) Describe(data *value.Map) *value.Map {
	if i != nil {
		data.Update(value.NewMap("uid", i.UID, "gid", i.GID, "owner", nameOr(i.Owner, i.UID), "group", nameOr(i.Group, i.GID),
			"mode", fmt.Sprintf("0%03o", i.Perm), "state", i.State(), "size", i.Size))
	}
	return data
}

func nameOr(name string, id int64) string {
	if name == "" {
		return strconv.FormatInt(id, 10)
	}
	return name
}

// Look returns a line of script that reports the path in a shell word under key, if it exists.
// A path that cannot be looked at is an error, not a missing file.
func Look(key, word string, follow bool) string {
	flag := ""
	if follow {
		flag = "-L "
	}
	return `if kk_s=$($kk_stat ` + flag + `$kk_opt "$kk_format" ` + word + ` 2>&1); then kk_say ` + key + ` "$kk_s"
else case $kk_s in *'No such file or directory'|*'Not a directory') ;; *) kk_fail "$kk_s";; esac; fi
`
}

// Stat describes a path, or returns nil if there is nothing there.
func Stat(ctx context.Context, t *module.Task, path string, follow bool) (*Info, error) {
	report, err := Ask(ctx, t, Look("info", Path(path), follow))
	return report.Info("info"), err
}

// Entry is a file in a tree.
type Entry struct {
	// Name is relative to the tree's root, which is ".".
	Name string
	*Info
}

// List is the end of a find command that prints its files for ParseEntries. The
// command must start from "." so that no name holds the "//" that starts a record.
const List = ` -exec $kk_stat $kk_opt "//$kk_format|$kk_name" {} +`

// ListTargets is List for what links lead to.
const ListTargets = ` -exec $kk_stat -L $kk_opt "//$kk_format|$kk_name" {} +`

// ParseEntries reads what List printed.
func ParseEntries(out string) []Entry {
	var entries []Entry
	for record := range strings.SplitSeq("\n"+strings.TrimSuffix(out, "\n"), "\n//") {
		if fields := strings.SplitN(record, "|", infoFields+1); len(fields) > infoFields {
			entries = append(entries, Entry{strings.TrimPrefix(fields[infoFields], "./"), parseInfo(record)})
		}
	}
	return entries
}
