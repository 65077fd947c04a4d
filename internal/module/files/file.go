package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

type fileArgs struct {
	Path    string `arg:"path,dest,name" required:"true" doc:"The path."`
	State   string `arg:"state" choices:"absent,directory,file,hard,link,touch" doc:"What the path should be. file makes nothing. The default is what it is now."`
	Src     string `arg:"src" doc:"What a link points to."`
	Recurse bool   `arg:"recurse" doc:"Set the attributes of all that a folder holds, too."`
	Force   bool   `arg:"force" doc:"Make a link whose target is missing, or in place of a file or an empty folder."`
	Follow  bool   `arg:"follow" default:"true" doc:"Set the attributes of a link's target, not of the link."`
	Times
	remote.Attributes
}

// Each state is one script on the path $d and the source $s. It says "differs" if it changes more than attributes.
const (
	fileFunctions = `kk_follow() { if $follow && [ -L "$d" ]; then kk_resolve "$d"; d=$kk_r; fi; }
kk_finish() { kk_attrs "$d"; kk_times "$d"; }
kk_kind() { if [ -L "$d" ]; then k=link; elif [ -d "$d" ]; then k=directory; elif [ -e "$d" ]; then k=file; else k=absent; fi; }
kk_link() {
kk_say differs; ! $kk_check || exit 0
[ $k != directory ] || rmdir "$d" || exit
if [ $k = absent ] || [ $k = directory ]; then ln $1 -- "$2" "$d" || exit; return; fi
t=$(mktemp -d "${d%/*}/.kk-XXXXXXXX") || exit
ln $1 -- "$2" "$t/${d##*/}" && mv -f "$t/${d##*/}" "${d%/*}/"; c=$?
rm -rf "$t"; [ $c = 0 ] || exit $c
}
kk_kind; kk_say was $k
`
	ensureAbsent = `[ $k != absent ] || exit 0
kk_say differs; $kk_check || rm -rf "$d"`
	ensureDirectory = `kk_follow; kk_kind; kk_say path "$d"
case $k in
directory) kk_finish;;
absent) kk_say differs; $kk_check || { kk_mkdirs "$d"; kk_times "$d"; };;
*) kk_fail "$d already exists as a $k";;
esac`
	ensureFile = `kk_follow; kk_kind; kk_say path "$d"
if [ $k = file ]; then kk_finish; else kk_say wrong $k; fi`
	ensureTouched = `l=$d; kk_follow
if [ ! -e "$d" ] && [ ! -L "$d" ]; then
kk_say differs; ! $kk_check || exit 0
touch "$d" || exit
trap '[ $? = 0 ] || rm -f "$d"' EXIT
fi
kk_finish; [ "$l" = "$d" ] || { kk_load "$l"; kk_say link "$kk_s"; }`
	ensureLink = `if [ -n "$s" ]; then
case $s in /*) a=$s;; *) a=${d%/*}/$s;; esac
$force || [ -e "$a" ] || kk_fail "src file does not exist, use 'force=yes' if you really want to create the link: $a"
elif [ $k != link ]; then kk_fail "src is required for creating new symlinks"; fi
case $k in
link) kk_target "$d"; kk_say target "$kk_r"; [ -z "$s" ] || [ "$kk_r" = "$s" ] || kk_link -s "$s";;
absent) kk_link -s "$s";;
*) $force || kk_fail "refusing to convert from $k to symlink for $d"
[ $k = file ] || [ -z "$(ls -A "$d")" ] || kk_fail "the directory $d is not empty, refusing to convert it"
kk_link -s "$s";;
esac
if [ -e "$d" ]; then kk_load "$d"; kk_say link "$kk_s"; elif $follow; then kk_say dangling; exit 0; fi
l=$d; kk_follow; kk_finish`
	ensureHard = `if [ -z "$s" ]; then [ $k = file ] || kk_fail "src is required for creating new hardlinks"
else
case $s in /*) ;; *) s=./$s;; esac
[ -e "$s" ] || kk_fail "src $s does not exist"
if $follow; then kk_resolve "$s"; s=$kk_r; fi
if [ $k = link ] || ! [ "$s" -ef "$d" ]; then
[ $k = absent ] || [ $k = link ] || $force || kk_fail "Cannot link, $k exists at destination $d"
kk_link '' "$s"
fi
fi
kk_finish`
)

var stateScripts = map[string]string{
	"absent": ensureAbsent, "directory": ensureDirectory, "file": ensureFile, "touch": ensureTouched, "link": ensureLink, "hard": ensureHard,
}

func runFile(ctx context.Context, t *module.Task, a *fileArgs) (module.Result, error) {
	if err := a.prepare(ctx, t); err != nil {
		return module.Result{}, err
	}
	times, err := a.timesScript(a.State == "touch")
	if err != nil {
		return module.Result{}, err
	}
	// A final slash would make every test, and rm, go through a link.
	target := cmp.Or(strings.TrimRight(a.Path, "/"), a.Path)
	if a.State == "absent" && path.Clean(target) == "/" {
		return module.Result{}, errors.New("refusing to remove /")
	}
	script := a.Script(t.Check) + times + fmt.Sprintf("d=%s s=%s follow=%t force=%t\n", remote.Path(target), host.Quote(a.Src), a.Follow, a.Force)
	if a.State == "hard" && a.Src != "" {
		script += `if [ -d "$d" ]; then d=$d/` + host.Quote(path.Base(a.Src)) + `; kk_say path "$d"; fi` + "\n"
	}
	report, err := remote.Ask(ctx, t, script+fileFunctions+stateScripts[a.State])
	if err != nil {
		return module.Result{}, err
	}
	if reached := report.Get("path"); reached != "" && reached != target && reached != "./"+target {
		a.Path = reached
	}
	result := a.result(t, report)
	if a.Recurse && report.Has("before") {
		changed, err := a.recurse(ctx, t, times)
		result.Changed = result.Changed || changed
		return result, err
	}
	return result, nil
}

func (a *fileArgs) prepare(ctx context.Context, t *module.Task) error {
	if err := cmp.Or(a.Validate(), remote.Expand(ctx, t, &a.Path, &a.Src)); err != nil {
		return err
	}
	if a.State == "" {
		info, err := remote.Stat(ctx, t, a.Path, false)
		if err != nil {
			return err
		}
		if a.State = info.State(); info == nil && a.Recurse {
			a.State = "directory"
		} else if info == nil {
			a.State = "file"
		}
	}
	switch {
	case a.Path == "" && a.State != "absent":
		return errors.New("the path is empty")
	case a.Recurse && a.State != "directory":
		return errors.New("recurse option requires state to be 'directory'")
	case a.Src != "" && a.State != "link" && a.State != "hard":
		return errors.New("src option requires state to be 'link' or 'hard'")
	}
	return nil
}

func (a *fileArgs) result(t *module.Task, report remote.Report) module.Result {
	change := a.ReadChange(t, a.Path, report)
	result := module.Result{Changed: change.Changed, Diffs: change.Diffs, Data: value.NewMap()}
	was := report.Get("was")
	switch a.State {
	case "link", "hard":
		result.Data.Update(value.NewMap("dest", a.Path, "src", textOrNil(cmp.Or(a.Src, report.Get("target")))))
	case "touch":
		result.Data.Set("dest", a.Path)
	case "absent":
		result.Data.Update(value.NewMap("path", a.Path, "state", "absent"))
	default:
		result.Data.Set("path", a.Path)
	}
	if report.Has("wrong") {
		result.Failed, result.Msg = true, fmt.Sprintf("file (%s) is %s, cannot continue", a.Path, report.Get("wrong"))
		result.Data.Set("state", report.Get("wrong"))
	}
	if report.Has("dangling") && (a.Mode != nil || a.OwnerSpec() != "" || a.HasLabels()) {
		result.Warnings = []string{"the link's target is missing, so no attributes were set; follow: false sets those of the link"}
	}
	described := change.After
	if link := report.Info("link"); link != nil && !described.Is(remote.Symlink) {
		described = link
	}
	described.Describe(result.Data)
	if old := report.Get("target"); t.Diff && was == "link" && a.State == "link" && a.Src != "" && old != a.Src {
		result.Diffs = append(result.Diffs, module.Diff{Path: a.Path, Before: "src: " + old + "\n", After: "src: " + a.Src + "\n"})
	} else if result.Changed && (was == "absent" || a.State == "absent" || a.State == "link") {
		result.Diffs = remote.StateDiff(t, a.Path, was, a.State)
		if was == a.State {
			result.Diffs = change.Diffs
		}
	}
	return result
}

func isLink(e remote.Entry) bool { return e.Is(remote.Symlink) }

// recurse lists the folder once, and then changes only what differs.
func (a *fileArgs) recurse(ctx context.Context, t *module.Task, times string) (bool, error) {
	entries, err := listTree(ctx, t, a.Path, false)
	if err == nil && a.Follow && slices.ContainsFunc(entries, isLink) {
		var targets []remote.Entry
		targets, err = listTree(ctx, t, a.Path, true)
		entries = append(slices.DeleteFunc(entries, func(e remote.Entry) bool { return !isLink(e) }), targets...)
	}
	if err != nil {
		return false, err
	}
	tree := tree{root: a.Path}
	if err := tree.meet(ctx, t, a.Attributes); err != nil {
		return false, err
	}
	mode, _ := remote.ParseMode(a.Mode)
	var fixes fixList
	var steps []string
	for _, entry := range entries {
		want := settings{perm: mode.Apply(entry.Perm, entry.Is(remote.Directory), tree.umask), uid: tree.owner, gid: tree.group}
		fixes.add(remote.Path(entry.Name), entry.Info, want)
		if a.HasLabels() || a.hasTimes() {
			steps = append(steps, fmt.Sprintf("kk_labels %[1]s; kk_times %[1]s\n", remote.Path(entry.Name)))
		}
	}
	changed := fixes.any()
	if !t.Check {
		steps = append(fixes.steps(), steps...)
	}
	reports, err := tree.runSteps(ctx, t, a.Script(t.Check)+times, steps)
	for _, report := range reports {
		changed = changed || report.Has("differs")
	}
	return changed, err
}
