package git

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

// target is a version as the server knows it. A bare commit has no ref, and may be abbreviated.
type target struct{ ref, commit string }

func (t target) branch() string {
	if name, ok := strings.CutPrefix(t.ref, "refs/heads/"); ok {
		return name
	}
	return ""
}

// resolve finds a version in the output of `git ls-remote --symref`. With a refspec, any name may turn up in the fetch.
func resolve(version, listing string, hasRefspec bool) (target, error) {
	commits, head := map[string]string{}, "HEAD"
	for _, line := range tool.Lines(listing) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "ref:" && f[2] == "HEAD" {
			head = f[1]
		} else if len(f) == 2 {
			commits[f[1]] = f[0]
		}
	}
	if version == "HEAD" && commits["HEAD"] != "" {
		return target{head, commits["HEAD"]}, nil
	}
	for _, ref := range []string{"refs/heads/" + version, "refs/tags/" + version, version} {
		if commit := cmp.Or(commits[ref+"^{}"], commits[ref]); commit != "" {
			return target{ref, commit}, nil
		}
	}
	if hasRefspec || len(version) >= 4 && strings.Trim(version, "0123456789abcdef") == "" {
		return target{commit: version}, nil
	}
	return target{}, fmt.Errorf("the repository has no branch or tag %s", version)
}

// commands take the checkout to the target.
func (a *gitArgs) commands(has checkout, wanted target) []string {
	var depth tool.Words
	depth.If(a.Depth > 0 && (wanted.ref != "" || a.Refspec != ""), "--depth", strconv.Itoa(a.Depth))
	commands := tool.Words{a.git("config", "remote."+a.Remote+".url", a.Repo)}
	if !has.exists {
		clone := slices.Concat(tool.Words{a.Executable, "clone", "--quiet"}, depth)
		clone.If(a.Bare, "--bare")
		clone.If(!a.Bare, "--no-checkout", "--origin", a.Remote)
		clone.If(a.SingleBranch, "--single-branch")
		clone.If(wanted.branch() != "", "--branch", wanted.branch())
		clone.If(a.Reference != "", "--reference", a.Reference)
		commands = append(tool.Words{clone.Line("--", a.Repo, a.Dest)}, commands...)
	}
	heads, revision := "refs/remotes/"+a.Remote+"/", wanted.commit
	if a.Bare {
		heads = "refs/heads/"
	}
	fetch := slices.Concat(tool.Words{"fetch", "--quiet", "--force"}, depth, tool.Words{a.Remote})
	if wanted.ref == "" || len(depth) == 0 && !a.SingleBranch {
		fetch = append(fetch, "+refs/heads/*:"+heads+"*", "+refs/tags/*:refs/tags/*")
	}
	if branch := wanted.branch(); branch != "" {
		fetch, revision = append(fetch, "+"+wanted.ref+":"+heads+branch), heads+branch
	} else if strings.HasPrefix(wanted.ref, "refs/") {
		fetch, revision = append(fetch, "+"+wanted.ref+":"+wanted.ref), wanted.ref
	}
	fetch.If(a.Refspec != "", a.Refspec)
	commands = append(commands, a.git(fetch...))
	commands.If(a.VerifyCommit, "{ "+a.git("verify-tag", revision)+" 2>/dev/null || "+a.git("verify-commit", revision)+"; }")
	switch branch := wanted.branch(); {
	case a.Bare && branch != "":
		return append(commands, a.git("symbolic-ref", "HEAD", revision))
	case a.Bare:
		return append(commands, a.git("update-ref", "--no-deref", "HEAD", revision+"^{commit}"))
	case branch != "":
		commands = append(commands, a.git("checkout", "--quiet", "--force", "-B", branch, revision, "--"))
	default:
		commands = append(commands, a.git("checkout", "--quiet", "--force", "--detach", revision, "--"))
	}
	update := tool.Words{"submodule", "update", "--init", "--recursive"}
	update.If(a.TrackSubmodules, "--remote")
	update.If(a.Force, "--force")
	commands.If(a.Recursive, a.git("submodule", "sync", "--recursive"), a.git(update...))
	return commands
}
