// Package facts has the modules that describe a host: setup and ping.
package facts

import (
	"context"
	"errors"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// Modules returns the modules of this package.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(module.Spec{
			Name: "setup", Aliases: []string{"gather_facts"}, Check: true,
			Summary: "Gather facts about the host, in one call.",
			Notes: "The subsets in min are apparmor, cmdline, date_time, distribution, dns, env, fips, local, lsb, pkg_mgr, platform, python, selinux, " +
				"service_mgr, ssh_pub_keys and user; all adds chroot, hardware, loadavg, network, systemd and virtual. " +
				"The facts about Python describe the python3 on the PATH, and are undefined on a host without one. " +
				"There are no facts about capabilities, LVM, iSCSI, NVMe, Fibre Channel, network cards' features, facter or ohai. " +
				"Addresses need the ip program or BusyBox. macOS gives the distribution, platform, user, processor, memory and default IPv4 facts.",
			Example: "- setup:\n    gather_subset: [\"!all\", network]\n- debug:\n    msg: \"{{ ansible_facts.default_ipv4.address }}\"\n",
		}, runSetup),
		module.Define(module.Spec{
			Name: "ping", Check: true,
			Summary: "Check that kk can log in to the host and run a script.",
			Notes:   "It sends no ICMP.",
			Example: "- ping:\n",
		}, runPing),
	}
}

type pingArgs struct {
	Data string `arg:"data" default:"pong" doc:"The answer, as ping. The word crash makes the task fail."`
}

func runPing(ctx context.Context, t *module.Task, a *pingArgs) (module.Result, error) {
	if _, err := remote.Run(ctx, t, ":"); err != nil {
		return module.Result{}, err
	}
	if a.Data == "crash" {
		return module.Result{}, errors.New("boom")
	}
	return module.Result{Data: value.NewMap("ping", a.Data)}, nil
}
