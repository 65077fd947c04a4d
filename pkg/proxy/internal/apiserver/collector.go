package apiserver

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

const sweepRetryDelay = time.Second

// collector schedules garbage collection so that it survives a crash and never reads the whole store. It keeps two
// stored sets: the objects that something names as its owner, and the objects whose deletion has work left. An object
// joins either set before the write that makes it belong there.
type collector struct {
	server          *Server
	owners, pending identitySet

	// writes is held shared by each write, and alone by whatever must not fall between a write's checks and its commit.
	writes sync.RWMutex

	mu sync.Mutex
	// due has each pending identity, and whether anything about it has changed since its last sweep began.
	due map[identity]bool

	wake, finish, done chan struct{}
	cancel             context.CancelFunc
}

func newCollector(ctx context.Context, s *Server) (*collector, error) {
	c := &collector{
		server: s, owners: newIdentitySet(s.store, "/collector/owners"), pending: newIdentitySet(s.store, "/collector/pending"),
		due: map[identity]bool{}, wake: make(chan struct{}, 1), finish: make(chan struct{}), done: make(chan struct{}),
	}
	unfinished, err := c.pending.list(ctx, s)
	for _, i := range unfinished {
		c.due[i] = true
	}
	return c, err
}

func (c *collector) start() {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	go c.run(ctx)
}

func (c *collector) stop(grace time.Duration) {
	close(c.finish)
	defer time.AfterFunc(grace, c.cancel).Stop()
	<-c.done
	c.cancel()
}

// prepare must precede a write, and release follow it, even after an error.
func (c *collector) prepare(ctx context.Context, r *resource, before, after object) (release func(), err error) {
	owners := c.server.ownersOf(after)
	if err := c.enter(ctx, owners); err != nil {
		return func() {}, err
	}
	changed := after
	if after == nil {
		changed = before
	}
	self := r.identify(changed)
	affected := slices.Concat(owners, c.server.ownersOf(before), []identity{self})
	release = func() {
		c.touch(affected, changed.GetNamespace())
		c.writes.RUnlock()
	}
	hasWork := after != nil && awaitsCollector(after)
	if after == nil {
		hasWork, err = c.owners.has(ctx, self)
	}
	if hasWork {
		err = c.addPending(ctx, self)
	}
	return release, err
}

// enter takes writes shared, at a moment when all the owners are in the set.
func (c *collector) enter(ctx context.Context, owners []identity) error {
	for {
		c.writes.RLock()
		var err error
		missing := slices.IndexFunc(owners, func(owner identity) (absent bool) {
			var known bool
			known, err = c.owners.has(ctx, owner)
			return !known
		})
		if missing < 0 {
			return nil
		}
		c.writes.RUnlock()
		if err == nil {
			err = c.addOwner(ctx, owners[missing])
		}
		if err != nil {
			return err
		}
	}
}

func (c *collector) addOwner(ctx context.Context, owner identity) error {
	c.writes.Lock()
	defer c.writes.Unlock()
	found, err := owner.get(ctx)
	if err == nil && found == nil {
		err = c.addPending(ctx, owner)
	}
	if err != nil {
		return err
	}
	return c.owners.add(ctx, owner)
}

func (c *collector) addPending(ctx context.Context, i identity) error {
	c.mu.Lock()
	_, known := c.due[i]
	c.mu.Unlock()
	if known {
		return nil
	}
	if err := c.pending.add(ctx, i); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.due[i]; !known {
		c.due[i] = false
	}
	return nil
}

// touch has those of the identities and the namespace that are pending swept again.
func (c *collector) touch(identities []identity, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.due {
		if slices.Contains(identities, i) || i.resource == c.server.namespaces && i.name == namespace {
			c.due[i] = true
			select {
			case c.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (c *collector) takeDue() (due []identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, changed := range c.due {
		if changed {
			due, c.due[i] = append(due, i), false
		}
	}
	return due
}

func (c *collector) run(ctx context.Context) {
	defer close(c.done)
	var failed []identity
	var retry <-chan time.Time
	for finishing := false; ctx.Err() == nil; {
		due := c.takeDue()
		for _, i := range due {
			switch err := c.attend(ctx, i); {
			case apierrors.IsConflict(err):
				c.touch([]identity{i}, "")
			case err != nil:
				klog.V(1).InfoS("Garbage collection will be retried", "kind", i.resource.kind.Kind, "object", klog.KRef(i.namespace, i.name), "err", err)
				failed, retry = append(failed, i), time.After(sweepRetryDelay)
			}
		}
		if len(due) > 0 {
			continue
		} else if finishing {
			return
		}
		select {
		case <-c.wake:
		case <-c.finish:
			finishing = true
		case <-retry:
			c.touch(failed, "")
			failed = nil
		}
	}
}

// attend sweeps, and forgets the identity if that left nothing to do.
func (c *collector) attend(ctx context.Context, i identity) error {
	found, err := i.get(ctx)
	if err != nil {
		return err
	}
	if err := c.sweep(ctx, i, found); err != nil || found != nil && awaitsCollector(found) {
		return err
	}
	c.writes.Lock()
	defer c.writes.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if changed := c.due[i]; changed {
		return nil
	}
	if found == nil {
		if err := c.owners.remove(ctx, i); err != nil {
			return err
		}
	}
	if err := c.pending.remove(ctx, i); err != nil {
		return err
	}
	delete(c.due, i)
	return nil
}
