package remote

import (
	"context"
	"strings"

	"kk.dev/kk/internal/module"
)

// Prelude starts a script that reports with kk_say, to be read by ParseReport. It defines:
//
//	kk_say KEY VALUE   report a value
//	kk_rest            the remaining output is Report.Rest
//	kk_same FILE FILE  pass if they have the same content
//	kk_fail MESSAGE    end with an error
//	kk_load PATH       lstat into $kk_s (for parseInfo), $kk_mode, $kk_uid, $kk_gid, $kk_size, $kk_user, $kk_group
//	kk_target LINK     a link's text into $kk_r
//	kk_resolve PATH    the path with all links resolved into $kk_r
//	kk_sum ALGORITHM   the checksum line of standard input, or of each further argument
//
// It forks nothing, and leaves globbing off.
const Prelude = `set -f; kk_locale=${LC_ALL-}; export LC_ALL=C
kk_stat=stat kk_opt=-c kk_format='%f|%u|%g|%s|%U|%G|%h|%i|%d|%b|%o|%X|%Y|%Z|%x|%y|%z|%t|%T' kk_name=%n
[ ! -d /System/Library/CoreServices ] || kk_stat=/usr/bin/stat kk_opt=-f kk_format='%Xp|%u|%g|%z|%Su|%Sg|%l|%i|%d|%b|%k|%a|%m|%c|%Fa|%Fm|%Fc|%XHr|%XLr' kk_name=%N
kk_say() { case ${2-} in *'` + separator + `'*) printf '%s:%s\0' "$1" "$2";; *) printf '%s=%s\037' "$1" "${2-}";; esac; }
kk_rest() { printf =; }
kk_same() { if command -v cmp >/dev/null; then cmp -s "$1" "$2"; else kk_r=$(kk_sum sha1 <"$1") && [ "$kk_r" = "$(kk_sum sha1 <"$2")" ]; fi; }
kk_fail() { printf '%s\n' "$1" >&2; exit 1; }
kk_load() {
kk_s=$($kk_stat $kk_opt "$kk_format" "$1") || exit
IFS='|'; set -- $kk_s; unset IFS
kk_mode=$((0x$1 & 4095)) kk_uid=$2 kk_gid=$3 kk_size=$4 kk_user=$5 kk_group=$6
}
kk_target() { kk_r=$(readlink "$1" && echo .) || exit; kk_r=${kk_r%??}; }
kk_resolve() {
kk_p=$1 kk_n=0 kk_here=$PWD
while [ -L "$kk_p" ] && [ $((kk_n += 1)) -le 40 ]; do
kk_target "$kk_p"; case $kk_r in /*) kk_p=$kk_r;; *) kk_p=${kk_p%/*}/$kk_r;; esac
done
if [ -d "$kk_p" ] && cd -P "$kk_p" 2>/dev/null; then kk_r=$PWD
elif cd -P "${kk_p%/*}/" 2>/dev/null; then kk_r=${PWD%/}/${kk_p##*/}
else kk_r=$kk_p; fi
cd "$kk_here" 2>/dev/null || :
}
kk_sum() {
kk_a=$1; shift
if command -v ${kk_a}sum >/dev/null; then ${kk_a}sum "$@"; elif [ $kk_a = md5 ]; then md5 -r "$@"; else shasum -a ${kk_a#sha} "$@"; fi
}
`

// separator ends a value that does not hold one; a NUL byte ends the others. Short
// output without NUL bytes is the kind that a host can return without a process.
const separator = "\x1f"

// Report is what a script said with kk_say.
type Report struct {
	values map[string][]string
	// Rest is the output after kk_rest.
	Rest string
}

// ParseReport reads the output of a script that starts with Prelude.
func ParseReport(out string) Report {
	report := Report{values: map[string][]string{}}
	for out != "" {
		at := strings.IndexAny(out, "=:")
		if at <= 0 {
			report.Rest = out[at+1:]
			break
		}
		key, end := out[:at], separator
		if out[at] == ':' {
			end = "\x00"
		}
		text, rest, _ := strings.Cut(out[at+1:], end)
		report.values[key], out = append(report.values[key], text), rest
	}
	return report
}

// Ask runs Prelude and a script that is harmless to repeat.
func Ask(ctx context.Context, t *module.Task, script string) (Report, error) {
	out, err := Run(ctx, t, Prelude+script)
	return ParseReport(out), err
}

// All returns every value that was said for key.
func (r Report) All(key string) []string { return r.values[key] }

// Has reports whether key was said.
func (r Report) Has(key string) bool { return len(r.values[key]) > 0 }

// Get returns the last value of key, or "".
func (r Report) Get(key string) string {
	if all := r.values[key]; len(all) > 0 {
		return all[len(all)-1]
	}
	return ""
}

// Info returns the file that key describes, or nil.
func (r Report) Info(key string) *Info { return parseInfo(r.Get(key)) }

// Sum returns the checksum that starts the value of key.
func (r Report) Sum(key string) string {
	sum, _, _ := strings.Cut(r.Get(key), " ")
	return sum
}
