// Package node holds the modules, all named kk.*, with which the builtin playbooks make a host a Kubernetes node.
package node

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(observeSpec, runObserve),
		module.Define(claimSpec, runClaim),
		module.Define(recordSpec, runRecord),
		module.Define(handOverSpec, runHandOver),
		module.Define(stockSpec, runStock),
		module.Define(fetchSpec, runFetch),
		module.Define(programsSpec, runPrograms),
		module.Define(packagesSpec, runPackages),
		module.Define(haproxySpec, runHAProxy),
		module.Define(servicesSpec, runServices),
		module.Define(imagesSpec, runImages),
		module.Define(authoritiesSpec, runAuthorities),
		module.Define(certificatesSpec, runCertificates),
		module.Define(kubeadmSpec, runKubeadm),
		module.Define(cloudConfigSpec, runCloudConfig),
		module.Define(compareSpec, runCompare),
		module.Define(sendAheadSpec, runSendAhead),
		module.Define(upgradeSpec, runUpgrade),
		module.Define(publishSpec, runPublish),
		module.Define(tidySpec, runTidy),
		module.Define(mendSpec, runMend),
		module.Define(clearSpec, runClear),
		module.Define(eraseSpec, runErase),
		module.Define(keepBackupSpec, runKeepBackup),
		module.Define(fetchBackupSpec, runFetchBackup),
		module.Define(restoreEtcdSpec, runRestoreEtcd),
	}
}

// The notes that the modules share.
const (
	builtinOnly = "It serves kk's [builtin playbooks](hosts.md), and may change with any release."
	needsLock   = builtinOnly + " The run must hold the lock that `kk.claim` takes."
)

//go:embed scripts units
var embedded embed.FS

func asset(path string) string {
	data, err := embedded.ReadFile(path)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// reading begins a script that changes nothing.
func reading() string {
	return remote.Prelude + "record=" + facts.RecordPath + " stock=" + stockFolder + "\n" + asset("scripts/common.sh") + asset("scripts/lock.sh")
}

// changing begins a script that needs the host's lock and stops at the first error, with some of scripts/ loaded.
func changing(libraries ...string) string {
	script := reading() + "set -e\nkeep_lock\n"
	for _, name := range libraries {
		script += asset("scripts/" + name + ".sh")
	}
	return script
}

func line(function string, args ...string) string { return remote.Command(function, args...) + "\n" }

// ask runs a script that is harmless to repeat. input may be nil.
func ask(ctx context.Context, t *module.Task, script string, input *host.Input) (remote.Report, error) {
	out, err := remote.Call(ctx, t, host.Call{Script: script, Input: input, Repeatable: true})
	return remote.ParseReport(out), err
}

// decode reads an argument that has the shape of a Go type's JSON.
func decode[T any](name string, v value.Value) (T, error) {
	var decoded T
	data, err := value.ToJSON(v)
	if err == nil {
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&decoded)
	}
	if err != nil {
		err = fmt.Errorf("argument %q: %w", name, err)
	}
	return decoded, err
}

// Blobs is the argument of the modules that send from the blob store.
type Blobs struct {
	Dir string `arg:"blobs" required:"true" doc:"The blob store's folder, on the machine that runs kk."`
}

func (b Blobs) store() blob.Store { return blob.Store{Dir: b.Dir} }

// input sends a blob, to be staged in or above the folder near. The host never gets the end of a damaged one.
func (b Blobs) input(digest blob.Digest, size int64, near string) *host.Input {
	return &host.Input{Size: size, Near: near, Open: piped(func(w io.Writer) error { return b.store().CopyTo(w, digest) })}
}

// piped turns a function that writes content into one that opens it. Closing the reader ends the writer.
func piped(write func(io.Writer) error) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(write(w)) }()
		return r, nil
	}
}
