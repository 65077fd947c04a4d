package command

import (
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module/remote"
)

// A script that ends before it starts the user's program says why behind a
// mark, so that the checks need no call of their own.
const (
	stopMark     = "\x1fkk-stop\x1f"
	stopCode     = 125
	stopFunction = `kk_stop() { printf '\037kk-stop\037%s %s' "$1" "$2"; exit 125; }` + "\n"
)

// The reasons for a stop.
const (
	noDirectory   = "chdir"
	alreadyThere  = "creates"
	alreadyGone   = "removes"
	noProgram     = "missing"
	notExecutable = "denied"
	checkMode     = "check"
)

// stopped returns the reason for a stop and the path that it concerns, or "" if the program ran.
func stopped(result host.Result) (reason, path string) {
	if result.ExitCode != stopCode {
		return "", ""
	}
	said, ok := strings.CutPrefix(string(result.Stdout), stopMark)
	if !ok {
		return "", ""
	}
	reason, path, _ = strings.Cut(said, " ")
	return reason, path
}

func changeDirectory(dir string) string {
	if dir == "" {
		return ""
	}
	return "kk_p=" + remote.Word(dir) + `; case $kk_p in /*) ;; *) kk_p=./$kk_p;; esac
cd -P "$kk_p" 2>/dev/null || kk_stop ` + noDirectory + ` "$kk_p"` + "\n"
}

// guards stops if creates exists or removes does not.
func guards(creates, removes string, glob bool) string {
	var script string
	if creates != "" {
		script += exists(creates, glob) + " && kk_stop " + alreadyThere + ` "$kk_p"` + "\n"
	}
	if removes != "" {
		script += exists(removes, glob) + " || kk_stop " + alreadyGone + ` "$kk_p"` + "\n"
	}
	return script
}

func exists(path string, glob bool) string {
	script := "kk_p=" + remote.Word(path) + "\n"
	if !glob || !strings.ContainsAny(path, "*?[") {
		return script + `{ [ -e "$kk_p" ] || [ -L "$kk_p" ]; }`
	}
	// To Python's glob a backslash is plain, and . and .. match no pattern.
	return script + "kk_g=" + remote.Word(strings.ReplaceAll(path, `\`, `[\\]`)) + ` kk_found=false IFS=
for kk_f in $kk_g; do
case /$kk_f in */.|*/..) continue;; esac
if [ -e "$kk_f" ] || [ -L "$kk_f" ]; then kk_found=true; break; fi
done
unset IFS; $kk_found`
}

// execute replaces the script by the program in "$@". It searches PATH itself,
// to tell a missing program from one that exits 127.
const execute = `kk_why=` + noProgram + `
case $1 in
*/*) kk_p=$1; case $1 in -*) kk_p=./$1;; esac
[ ! -e "$1" ] || kk_why=` + notExecutable + `;;
*) kk_dirs=$PATH:
while kk_p=${kk_dirs%%:*}; kk_p=${kk_p:-.}/$1; [ -n "$kk_dirs" ]; do
if [ -f "$kk_p" ]; then [ ! -x "$kk_p" ] || break; kk_why=` + notExecutable + `; fi
kk_dirs=${kk_dirs#*:}
done
[ -n "$kk_dirs" ] || kk_p=;;
esac
[ -f "$kk_p" ] && [ -x "$kk_p" ] || kk_stop $kk_why "$1"
case $1 in -*) shift; set -- "$kk_p" "$@";; esac
exec "$@"`
