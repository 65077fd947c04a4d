//go:build e2e

package e2e

import "testing"

func TestSystemGit(t *testing.T) {
	r := newSystemRig(t)
	r.carry("git")
	const commit = `commit() { echo $1 >file; git add file; git -c user.name=kk -c user.email=kk@example.org commit -qm $1; }; `
	second := r.sh(commit + `git init -q -b main /srv/origin; cd /srv/origin
commit one; git -c user.name=kk -c user.email=kk@example.org tag -am v1 v1; commit two; git rev-parse HEAD
git checkout -qb next; commit ahead; git checkout -q main; commit three`)
	git := func(rest string) string { return `git: {repo: /srv/origin, dest: "/srv/my site"` + rest + `}` }
	const state = "cd '/srv/my site' && echo $(cat file) $(git branch --show-current)"
	r.converge(git(""), state, "three main")
	r.sh(commit + "cd /srv/origin; commit four")
	r.returns(git(", update: false"), "not r.changed", "r.before == r.after")
	r.converge(git(""), state, "four main")
	r.converge(git(", version: v1"), state, "one")
	r.converge(git(`, version: "`+second[:10]+`"`), state, "two")
	r.converge(git(", version: next"), state, "ahead next")
	r.sh("echo mine >'/srv/my site/file'")
	r.refuses(git(", version: next"), "Local modifications exist")
	r.converge(git(", version: next, force: true"), state, "ahead next")
	r.refuses(git(", version: nowhere"), "no branch or tag nowhere")
	r.refuses(`git: {repo: "--upload-pack=true", dest: /srv/x}`, "taken for an option")
	r.converge(`git: {repo: /srv/origin, dest: /srv/shallow, depth: 1, version: v1}`, "cd /srv/shallow && cat file && git rev-list --count HEAD", "one\n1")
	r.converge(`git: {repo: /srv/origin, dest: /srv/bare, bare: true}`, "git -C /srv/bare show HEAD:file", "four")
}
