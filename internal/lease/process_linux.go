package lease

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
)

// processTable names the set of processes among which this one's pid means something.
func processTable() (string, error) {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	return string(bytes.TrimSpace(boot)) + "/" + namespace, errors.Join(bootErr, namespaceErr)
}

// processStart tells a process from a later one with the same pid.
func processStart(pid int) (started string, zombie bool, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", false, err
	}
	// The fields before the state include the program's name, which may hold anything.
	const state, startTime = 0, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return "", false, fmt.Errorf("/proc/%d/stat has too few fields", pid)
	}
	return fields[startTime], fields[state] == "Z", nil
}
