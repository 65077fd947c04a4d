package addon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
)

const (
	maxHistory = 10
	// abandoned is the age at which an operation that Helm began is taken for dead.
	abandoned = 15 * time.Minute
)

// installChart installs or upgrades the add-on's release.
func (in *installation) installChart(ctx context.Context, a *Addon) error {
	history, err := in.history(ctx)
	if err != nil {
		return err
	}
	if err := in.inherit(history); err != nil {
		return err
	}
	// The templates may ask for the chart's own CRDs.
	if err := in.announce(ctx, a.chart.crds, a.namespace); err != nil {
		return err
	}
	if _, err := in.writeAll(ctx, a.chart.crds, a.namespace); err != nil {
		return err
	}
	if history, err = in.begin(ctx, a, history); err != nil {
		return err
	}
	current, earlier := history[len(history)-1], history[:len(history)-1]
	if err := in.deploy(ctx, current); err != nil {
		// An interrupted version stays pending, to be carried on with.
		if current.Info.Status.IsPending() && !errors.Is(ctx.Err(), context.Canceled) {
			ctx, cancel := withTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			current.SetStatus(common.StatusFailed, join(a.secrets.apply(err.Error())))
			return errors.Join(err, in.saveRelease(ctx, current))
		}
		return err
	}
	for i, old := range earlier {
		if i < len(history)-maxHistory {
			err = in.deleteSecret(ctx, in.Release, old.secretName())
		} else if old.Info.Status == common.StatusDeployed {
			old.Info.Status = common.StatusSuperseded
			err = in.saveRelease(ctx, old)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inherit adds the objects of versions that Helm made to the record, so that they can be pruned.
func (in *installation) inherit(history []storedRelease) error {
	for _, release := range history {
		if release.revision != "" || release.Info.Status == common.StatusSuperseded {
			continue
		}
		objects, err := releaseObjects(release.Release)
		if err != nil {
			return err
		}
		in.Objects = append(in.Objects, without(refs(objects, in.Release), in.Objects)...)
	}
	return nil
}

// begin returns the history with the version to deploy at its end. If that is there already it is not rendered again,
// so that random passwords stay as the cluster has them.
func (in *installation) begin(ctx context.Context, a *Addon, history []storedRelease) ([]storedRelease, error) {
	release, err := a.chart.prepare(a.Name, a.namespace)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	release.Info.FirstDeployed, release.Info.LastDeployed = now, now
	if len(history) > 0 {
		last := history[len(history)-1]
		pending := last.Info.Status.IsPending()
		switch {
		case last.revision == a.Revision && (pending || last.Info.Status == common.StatusDeployed):
			return history, nil
		case pending && last.revision == "" && now.Sub(last.Info.LastDeployed) < abandoned:
			return nil, fmt.Errorf("its release is %s, by Helm and not by kk; let that finish, or apply again once it is %s old", last.Info.Status, abandoned)
		case pending:
			last.SetStatus(common.StatusFailed, "Interrupted")
			if err := in.saveRelease(ctx, last); err != nil {
				return nil, err
			}
		}
		release.Version, release.Labels, release.Info.FirstDeployed = last.Version+1, last.Labels, last.Info.FirstDeployed
	}
	// Until a version has been deployed, the install hooks have yet to succeed.
	release.SetStatus(common.StatusPendingInstall, "Initial install underway")
	for _, old := range history {
		switch old.Info.Status {
		case common.StatusDeployed, common.StatusSuperseded:
			release.SetStatus(common.StatusPendingUpgrade, "Preparing upgrade")
		case common.StatusUninstalling, common.StatusUninstalled:
			release.SetStatus(common.StatusPendingInstall, "Initial install underway")
		}
	}
	capabilities, err := in.capabilities(ctx)
	if err != nil {
		return nil, err
	}
	err = retry(ctx, func() error {
		return render(ctx, engine.New(in.config), release, capabilities, release.Info.Status == common.StatusPendingInstall)
	})
	if err != nil {
		return nil, err
	}
	next := storedRelease{release, a.Revision}
	return append(history, next), in.saveRelease(ctx, next)
}

func (in *installation) deploy(ctx context.Context, release storedRelease) error {
	objects, err := releaseObjects(release.Release)
	if err != nil {
		return err
	}
	if err := in.announce(ctx, objects, in.Release); err != nil {
		return err
	}
	if release.Info.Status == common.StatusDeployed {
		return in.converge(ctx, objects, in.Release)
	}
	before, after, outcome := helm.HookPreInstall, helm.HookPostInstall, "Install complete"
	if release.Info.Status == common.StatusPendingUpgrade {
		before, after, outcome = helm.HookPreUpgrade, helm.HookPostUpgrade, "Upgrade complete"
	}
	// A hook may serve both events, and holds only its last run. So the description says how far the release has come.
	if release.Info.Description != runningHooks(after) {
		if err := in.runHooks(ctx, release, before); err != nil {
			return err
		}
	}
	if err := in.converge(ctx, objects, in.Release); err != nil {
		return err
	}
	if err := in.runHooks(ctx, release, after); err != nil {
		return err
	}
	release.SetStatus(common.StatusDeployed, outcome)
	return in.saveRelease(ctx, release)
}

func (in *installation) uninstallChart(ctx context.Context) error {
	history, err := in.history(ctx)
	if err != nil {
		return err
	}
	if err := in.inherit(history); err != nil {
		return err
	}
	if len(history) == 0 || history[len(history)-1].Info.Status == common.StatusUninstalled {
		err = in.prune(ctx, in.Objects)
	} else {
		err = in.undeploy(ctx, history[len(history)-1])
	}
	if err != nil {
		return err
	}
	for _, release := range history {
		if err := in.deleteSecret(ctx, in.Release, release.secretName()); err != nil {
			return err
		}
	}
	return nil
}

func (in *installation) undeploy(ctx context.Context, last storedRelease) error {
	if last.Info.Status != common.StatusUninstalling {
		last.SetStatus(common.StatusUninstalling, "Deletion in progress")
		last.Info.Deleted = time.Now()
		if err := in.saveRelease(ctx, last); err != nil {
			return err
		}
	}
	remedy := func(err error) error {
		return fmt.Errorf("%w\nto go on without hooks, run `helm uninstall --no-hooks -n %s %s` and apply again", err, in.Release, in.Name)
	}
	if last.Info.Description != runningHooks(helm.HookPostDelete) {
		if err := in.runHooks(ctx, last, helm.HookPreDelete); err != nil {
			return remedy(err)
		}
	}
	if err := in.prune(ctx, in.Objects); err != nil {
		return err
	}
	if err := in.runHooks(ctx, last, helm.HookPostDelete); err != nil {
		return remedy(err)
	}
	return nil
}
