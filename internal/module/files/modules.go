// Package files has the modules that copy, edit, inspect and unpack files.
package files

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

const (
	replaceNote = "The file is replaced by a rename, and keeps its mode, owner and SELinux context, but not its ACL or extended attributes. "
	editNote    = "The file is edited in kk's memory, so it may be at most 16 MiB. Bytes that are not UTF-8 pass through. " + replaceNote
	crlfNote    = "As in Ansible, a file with CR LF line ends has plain LF after a change."
	listNote    = "The host needs find. One listing holds about 300,000 entries."
)

// Modules returns the modules of this package.
func Modules() []*module.Module {
	return append(transferModules(), append(inspectionModules(), editModules()...)...)
}

func transferModules() []*module.Module {
	return []*module.Module{
		module.Define(module.Spec{
			Name: "copy", Check: true, Summary: "Put a file, a folder or some text on the host.",
			Notes: replaceNote + "mode may be preserve, for the source's mode. A device or a pipe at dest is refused. md5sum is null for a file over 256 KiB. " +
				"A folder's files travel many to a call unless validate is given, and --diff names them without their text. " +
				"With remote_src, as in Ansible, a replaced file takes its source's mode, and mode does not reach into a folder.",
			Example: `- copy:
    src: containerd.toml
    dest: /etc/containerd/config.toml
    mode: "0644"
  notify: restart containerd
- copy:
    content: "deploy ALL=(ALL) NOPASSWD: ALL\n"
    dest: /etc/sudoers.d/deploy
    mode: "0440"
    validate: visudo -cf %s
`}, remote.KeepChanged(runCopy)),
		module.Define(module.Spec{
			Name: "template", Check: true, Summary: "Render a Jinja template into a file on the host.",
			Notes: replaceNote + "A template also sees ansible_managed, template_path, template_fullpath, template_destpath, template_host and, " +
				"as text, template_mtime. There is no template_run_date or template_uid; use now().",
			Example: "- template:\n    src: haproxy.cfg.j2\n    dest: /etc/haproxy/haproxy.cfg\n    validate: haproxy -c -f %s\n",
		}, remote.KeepChanged(runTemplate)),
		module.Define(module.Spec{
			Name: "assemble", Check: true, Summary: "Join a folder of fragments into one file.",
			Notes:   "The fragments may add up to 16 MiB. " + replaceNote,
			Example: "- assemble:\n    src: /etc/ssh/sshd_config.parts\n    dest: /etc/ssh/sshd_config\n    validate: sshd -t -f %s\n",
		}, remote.KeepChanged(runAssemble)),
		module.Define(module.Spec{
			Name: "unarchive", Check: true, Summary: "Unpack a tar or zip file on the host.",
			Notes: "kk reads the archive and sends only the files that differ, so the host needs neither tar nor unzip; " +
				"an archive that is on the host is first downloaded to kk's temporary folder. Before anything is written, it refuses a member with .. in its name, " +
				"a device, a hard link to a file that the archive lacks, and a path through one of the archive's links or through a link on the host that leaves dest. " +
				"A leading / is dropped. Folders' times are not restored, and there is no extract_results. An archive may have 500,000 members. extra_opts knows " + knownOptions + ". " +
				"As in Ansible, check mode skips a tar file.",
			Example: "- unarchive:\n    src: etcd-linux-amd64.tar.gz\n    dest: /usr/local/bin\n    extra_opts: [--strip-components=1]\n    exclude: [Documentation]\n",
		}, remote.KeepChanged(runUnarchive)),
		module.Define(module.Spec{
			Name: "fetch", Summary: "Copy a file from the host to this machine.",
			Notes:   "The file is streamed, and replaces the local one only once it is whole. A src that would end up outside dest is refused.",
			Example: "- fetch:\n    src: /etc/kubernetes/admin.conf\n    dest: kubeconfig\n    flat: true\n",
		}, runFetch),
		module.Define(module.Spec{
			Name: "file", Check: true, Summary: "Make or remove a folder, a link or an empty file, or set a path's attributes.",
			Notes:   "A final / on path is dropped, so state=absent removes a link and never what it leads to. Removing / is refused. For recurse: " + listNote,
			Example: "- file:\n    path: /var/lib/etcd\n    state: directory\n    mode: \"0700\"\n- file:\n    src: /opt/kubectl-1.34\n    dest: /usr/local/bin/kubectl\n    state: link\n",
		}, remote.KeepChanged(runFile)),
		module.Define(module.Spec{
			Name: "tempfile", Summary: "Make a private temporary file or folder.",
			Notes:   "It stays until a task removes it. Its name is in path.",
			Example: "- tempfile:\n    state: directory\n  register: scratch\n",
		}, runTempfile),
	}
}

func inspectionModules() []*module.Module {
	return []*module.Module{
		module.Define(module.Spec{
			Name: "stat", Check: true, Summary: "Describe a path.",
			Notes:   "With BusyBox, times are whole seconds. A path below a file counts as missing.",
			Example: "- stat:\n    path: /etc/kubernetes/kubelet.conf\n  register: joined\n",
		}, runStat),
		module.Define(module.Spec{
			Name: "slurp", Check: true, Summary: "Read a file, as base64.",
			Notes:   "The file may be at most 16 MiB; fetch has no limit.",
			Example: "- slurp:\n    src: /etc/machine-id\n  register: id\n- debug:\n    msg: \"{{ id.content | b64decode }}\"\n",
		}, runSlurp),
		module.Define(module.Spec{
			Name: "find", Check: true, Summary: "List the files that meet some criteria.",
			Notes:   "Each folder's matches come in order of name. contains passes over a file of more than 16 MiB, with a warning. " + listNote,
			Example: "- find:\n    paths: /var/log\n    patterns: \"*.gz\"\n    age: 4w\n    recurse: true\n  register: old\n",
		}, runFind),
	}
}

func editModules() []*module.Module {
	return []*module.Module{
		module.Define(module.Spec{
			Name: "lineinfile", Check: true, Summary: "Make sure that a line is in a file, or is not.",
			Notes:   editNote + crlfNote,
			Example: "- lineinfile:\n    path: /etc/ssh/sshd_config\n    regexp: ^#?PasswordAuthentication\n    line: PasswordAuthentication no\n",
		}, runLineInFile),
		module.Define(module.Spec{
			Name: "blockinfile", Check: true, Summary: "Keep a block of lines between two markers in a file.",
			Notes:   editNote,
			Example: "- blockinfile:\n    path: /etc/hosts\n    block: |\n      10.0.0.10 api.cluster.internal\n",
		}, remote.KeepChanged(runBlockInFile)),
		module.Define(module.Spec{
			Name: "replace", Check: true, Summary: "Replace every match of a pattern in a file.",
			Notes:   editNote + crlfNote,
			Example: "- replace:\n    path: /etc/fstab\n    regexp: '^([^#].*\\sswap\\s.*)$'\n    replace: '# \\1'\n",
		}, runReplace),
		module.Define(module.Spec{
			Name: "ini_file", Aliases: []string{"community.general.ini_file"}, Check: true, Summary: "Set or remove an option in an INI file.",
			Notes:   editNote + crlfNote,
			Example: "- ini_file:\n    path: /etc/systemd/journald.conf\n    section: Journal\n    option: Storage\n    value: persistent\n    no_extra_spaces: true\n",
		}, remote.KeepChanged(runIniFile)),
	}
}
