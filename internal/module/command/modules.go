// Package command has the modules that run a user's own program: command, shell, raw and script.
package command

import "kk.dev/kk/internal/module"

const signalNote = "A program that a signal ends has rc 128 plus the signal's number, where Ansible gives the number negated."

const clockNote = " start, end and delta are by kk's clock; after a resume, a command that ended meanwhile has its end time for both."

// Modules returns the modules of this package.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(module.Spec{
			Name: "command", FreeForm: "cmd", Check: true,
			Summary: "Run a program with arguments, without a shell.",
			Notes: "Redirections, pipes and globs are plain text here; use shell for them. " +
				"In check mode it is skipped, unless creates or removes says what it would do. " + signalNote + clockNote,
			Example: `- command: kubeadm init --config /etc/kubernetes/kubeadm.yaml
  args:
    creates: /etc/kubernetes/admin.conf
- command:
    argv: [grep, -c, two words, /etc/motd]
  register: count
`}, runCommand),
		module.Define(module.Spec{
			Name: "shell", FreeForm: "cmd", Check: true,
			Summary: "Run a command line in /bin/sh, or in another shell.",
			Notes: "Pass variables through the quote filter. " +
				"In check mode it is skipped, unless creates or removes says what it would do. " + signalNote + clockNote,
			Example: `- shell: journalctl -u kubelet | tail -n 20 > {{ report | quote }}
  args:
    chdir: /var/tmp
`}, runShell),
		module.Define(module.Spec{
			Name: "raw", FreeForm: "cmd",
			Summary: "Run a command line in the user's login shell, and keep its output untrimmed.",
			Notes:   "The host still needs sh. No terminal is allocated, so lines do not end in CR LF. The task's environment applies.",
			Example: "- raw: cat /etc/os-release\n  register: release\n",
		}, runRaw),
		module.Define(module.Spec{
			Name: "script", FreeForm: "cmd", Check: true,
			Summary: "Send a local script to the host and run it.",
			Notes: "The script is given to the interpreter on its #! line, or to /bin/sh, so no folder on the host has to be executable; " +
				"only a compiled program needs that. A shell reads the text after the script's name, with the task's environment. No terminal is allocated.",
			Example: "- script: prepare-disk.sh /dev/sdb\n  args:\n    creates: /var/lib/etcd/lost+found\n",
		}, runScript),
	}
}
