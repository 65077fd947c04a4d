package lease

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// processTable names the set of processes among which this one's pid means something.
func processTable() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

// processStart tells a process from a later one with the same pid.
func processStart(pid int) (started string, zombie bool, err error) {
	const stateZombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", false, err
	}
	return strconv.FormatInt(info.Proc.P_starttime.Nano(), 10), info.Proc.P_stat == stateZombie, nil
}
