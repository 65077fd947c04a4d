package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/runs"
	"kk.dev/kk/internal/ui"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/proxy"
)

// app is what all commands share: the global flags, and the connection that they choose.
type app struct {
	kubeconfig, context, namespace string
	verbosity                      verbosity

	connecting sync.Mutex
	connection *proxy.Connection
	client     *runs.Client
}

// stateHome returns kk's state folder.
func stateHome() (string, error) {
	if home := os.Getenv(consts.HomeEnv); home != "" {
		return filepath.Abs(home)
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "kk"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("kk needs a folder for its state; set KK_HOME or HOME")
	}
	return filepath.Join(home, ".local", "state", "kk"), nil
}

// localReceipts returns the folder in which a run makes a private one for its local commands.
func localReceipts(home string) string {
	if dir := os.Getenv(consts.ReceiptsEnv); filepath.IsAbs(dir) {
		return dir
	}
	if unix.Access(consts.DefaultReceipts, unix.W_OK) == nil {
		return consts.DefaultReceipts
	}
	return filepath.Join(home, "receipts")
}

// proxyOptions returns the API that the global flags choose.
func (a *app) proxyOptions() (proxy.Options, error) {
	home, err := stateHome()
	return proxy.Options{Kubeconfig: a.kubeconfig, Context: a.context, Home: home, Notify: warn}, err
}

// connect opens the API on its first call. execute closes it.
func (a *app) connect(ctx context.Context) (*runs.Client, error) {
	a.connecting.Lock()
	defer a.connecting.Unlock()
	if a.client != nil {
		return a.client, nil
	}
	options, err := a.proxyOptions()
	if err != nil {
		return nil, err
	}
	if a.connection, err = proxy.Connect(ctx, options); err != nil {
		return nil, err
	}
	if !a.connection.Embedded {
		a.connection.Config.Wrap(kube.WarnIfAway(warn))
	}
	api, err := kube.NewClient(a.connection.Config)
	if err != nil {
		return nil, err
	}
	a.client = &runs.Client{Config: a.connection.Config, API: api, Embedded: a.connection.Embedded, Ask: ui.Ask, Warn: warn, LocalState: localReceipts(options.Home)}
	return a.client, nil
}

// connectAhead opens the API while the caller does something else. If that fails, connect will say why.
func (a *app) connectAhead(ctx context.Context) (finish func()) {
	ctx, cancel := context.WithCancel(ctx)
	var opening sync.WaitGroup
	opening.Go(func() { _, _ = a.connect(ctx) })
	return func() {
		cancel()
		opening.Wait()
	}
}

// currentNamespace leaves the embedded store unopened.
func (a *app) currentNamespace(ctx context.Context) (string, error) {
	if a.namespace != "" || !a.inCluster() {
		return cmp.Or(a.namespace, consts.DefaultNamespace), nil
	}
	if _, err := a.connect(ctx); err != nil {
		return "", err
	}
	return a.connection.Namespace, nil
}

// connectTo also returns the run that a command's optional argument names, as NAME or pipeline/NAME.
func (a *app) connectTo(ctx context.Context, args []string) (*runs.Client, types.NamespacedName, error) {
	var key types.NamespacedName
	c, err := a.connect(ctx)
	if err != nil {
		return nil, key, err
	}
	if len(args) > 0 {
		if key.Name, err = runName(args[0]); err != nil {
			return nil, key, err
		}
	}
	key.Namespace, err = a.currentNamespace(ctx)
	return c, key, err
}

func (a *app) close() error {
	if a.connection == nil {
		return nil
	}
	return a.connection.Close()
}

func (a *app) inCluster() bool { return a.kubeconfig != "" || a.context != "" }
