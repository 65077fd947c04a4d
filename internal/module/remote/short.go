package remote

import (
	"strings"

	"kk.dev/kk/internal/module"
)

// Most files that playbooks write are short text, and starting processes is most of what
// writing them costs. The shell compares and creates those by itself.

// shortFile is the size up to which a shell, reading a byte at a time, beats starting cmp.
const shortFile = 2 << 10

// shortText returns the content if it is short, and a shell's variable can hold it.
func (c *Content) shortText() (text string, ok bool, err error) {
	if c.size > shortFile {
		return "", false, nil
	}
	text, err = c.Prefix(shortFile + 1)
	// Shells drop NUL, and some keep \x01 and \x7f for marks of their own.
	return text, int64(len(text)) == c.size && !strings.ContainsAny(text, "\x00\x01\x7f"), err
}

// holdsFunction passes if its input, whose size is known to be right, is $kk_text.
const holdsFunction = `kk_holds() {
kk_r=
while IFS= read -r kk_p; do kk_r=$kk_r$kk_p'
'; done
[ "$kk_r$kk_p" = "$kk_text" ]
}
`

// createPlainly ends the script by writing a new file that everyone may read, or that has no mode
// of its own. Any other file must be private until its attributes are set, and is left to replace.
func (w Write) createPlainly(t *module.Task) string {
	mode, _ := ParseMode(w.Mode)
	if t.Check || w.OwnerSpec() != "" || w.Validate != "" || !mode.IsZero() && (!mode.exact || mode.bits != 0o644) {
		return ""
	}
	mask, settle := "", ""
	if mode.exact {
		// A folder's default ACL outranks the umask.
		mask, settle = "umask 022; ", `[ $kk_mode = 420 ] || { chmod 644 "$d" && kk_load "$d"; } || exit`
	}
	return `if [ ! -e "$d" ] && [ -w "$dir" ] && ! ` + selinuxIsOn + ` && [ -r /proc/sys/kernel/random/uuid ] && read -r t </proc/sys/kernel/random/uuid; then
t=$dir.kk-$t; trap '[ ! -e "$t" ] || rm -f "$t"' EXIT
` + mask + `set -C; printf %s "$kk_text" >"$t" && mv -f "$t" "$d" || exit
kk_labels "$d"; kk_load "$d"
` + settle + `
kk_say after "$kk_s"; exit 0
fi
`
}
