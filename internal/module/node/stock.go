package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

const (
	stockFolder = facts.StockPath + "/sha256"
	// stockHeadroom is left free for etcd and the kubelet, which may share the disk.
	stockHeadroom = 256 << 20
)

var stockSpec = module.Spec{
	Name:    "kk.stock",
	Summary: "Make a control plane's copy of the artifacts hold these blobs, and no others.",
	Notes:   needsLock + " It sends only those that the host lacks, and the host checks each.",
	Example: `- kk.stock: {blobs: "{{ kk_blobs }}", digests: "{{ kk.stock }}"}`,
}

type stockArgs struct {
	Blobs
	Digests []string `arg:"digests" required:"true" doc:"The blobs to keep."`
}

func runStock(ctx context.Context, t *module.Task, a *stockArgs) (module.Result, error) {
	var names []string
	for _, digest := range a.Digests {
		if err := blob.Digest(digest).Check(); err != nil {
			return module.Result{}, err
		}
		names = append(names, blob.Digest(digest).Hex())
	}
	slices.Sort(names)
	head := changing("stock")
	report, err := ask(ctx, t, head+line("prune_stock", slices.Compact(names)...), nil)
	if err != nil {
		return module.Result{}, err
	}
	lacks, sizes, total := report.All("lacks"), map[string]int64{}, int64(0)
	for _, name := range lacks {
		if sizes[name], err = a.size(blob.Digest("sha256:" + name)); err != nil {
			return module.Result{}, err
		}
		total += sizes[name]
	}
	if free := number(tool.LastLine(report.Get("disk")), 3) << 10; len(lacks) > 0 && free < total+stockHeadroom {
		return module.Result{}, fmt.Errorf("the host has %d MiB free under %s, and needs %d to keep the manager's artifacts: "+
			"free some space, or put them in a registry with `kk bundle push` and name it in spec.artifactsFrom", free>>20, facts.StockPath, (total+stockHeadroom)>>20+1)
	}
	for _, name := range lacks {
		if _, err := ask(ctx, t, head+line("keep_input", stockFolder+"/"+name, name), a.input(blob.Digest("sha256:"+name), sizes[name], stockFolder)); err != nil {
			return module.Result{}, fmt.Errorf("cannot send sha256:%s: %w", name, err)
		}
	}
	return module.Result{Changed: len(lacks) > 0 || report.Has("removed"), Data: value.NewMap("sent", int64(len(lacks)))}, nil
}

func (b Blobs) size(digest blob.Digest) (int64, error) {
	size, err := b.store().Size(digest)
	if err != nil {
		return 0, fmt.Errorf("%s is %w; apply again, which fetches it: %w", digest, blob.ErrMissing, err)
	}
	return size, nil
}

var fetchSpec = module.Spec{
	Name:    "kk.fetch",
	Summary: "Stream blobs from a control plane's copy into the blob store, and check them.",
	Notes:   builtinOnly + " It passes over those that the host lacks. A damaged one is removed from the host, so that `kk.stock` sends it again.",
	Example: `- kk.fetch: {blobs: "{{ kk_blobs }}", limits: "{{ kk.limits }}"}`,
}

type fetchArgs struct {
	Blobs
	Limits *value.Map `arg:"limits" required:"true" doc:"The most bytes that each blob can have, by its digest."`
}

var errOversize = errors.New("it is larger than it should be")

func runFetch(ctx context.Context, t *module.Task, a *fetchArgs) (result module.Result, _ error) {
	limits, err := decode[map[blob.Digest]int64]("limits", a.Limits)
	if err != nil {
		return result, err
	}
	digests, script := slices.Sorted(maps.Keys(limits)), reading()+asset("scripts/stock.sh")
	for _, digest := range digests {
		if err := digest.Check(); err != nil {
			return result, err
		}
		script += line("measure_blob", digest.Hex())
	}
	held, err := ask(ctx, t, script, nil)
	if err != nil {
		return result, err
	}
	var damage []error
	for _, digest := range digests {
		if !held.Has(digest.Hex()) || a.store().Has(digest) {
			continue
		}
		path := stockFolder + "/" + digest.Hex()
		err := a.download(ctx, t, path, digest, number(held.Get(digest.Hex()), 0), limits[digest])
		if _, mismatch := errors.AsType[*blob.MismatchError](err); mismatch || errors.Is(err, errOversize) {
			damage = append(damage, fmt.Errorf("its copy of %s was damaged: %w", digest, err))
			_, err = ask(ctx, t, reading()+asset("scripts/stock.sh")+line("drop_damaged", digest.Hex()), nil)
		}
		if err != nil {
			return result, fmt.Errorf("cannot fetch %s: %w", digest, err)
		}
		result.Changed = true
	}
	return result, errors.Join(damage...)
}

func (a *fetchArgs) download(ctx context.Context, t *module.Task, path string, digest blob.Digest, size, limit int64) error {
	if size > limit {
		return errOversize
	}
	r, w := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.CloseWithError(t.Host.Download(ctx, path, size, w))
	}()
	// The host may send more than it said it has, which then fails the digest.
	_, _, err := a.store().PutUnsynced(io.LimitReader(r, limit+1), digest)
	_ = r.Close()
	<-ended
	return err
}
