package clusterspec

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// At returns a resolved spec as it stands at one of the releases in its upgrade.through.
func At(spec *v1alpha1.KKClusterSpec, step v1alpha1.Release) *v1alpha1.KKClusterSpec {
	at := *spec
	at.Version, at.Components, at.Artifacts, at.Upgrade.Through = step.Version, step.Components, step.Artifacts, nil
	return &at
}

// upgrade comes before spec.components gets its defaults: only what the user named there holds on the way too.
func (r *resolver) upgrade() {
	policy := &r.spec.Upgrade
	if policy.Mode != "" {
		r.oneOf("spec.upgrade.mode", string(policy.Mode), string(v1alpha1.ModeAutomatic), string(v1alpha1.ModeStep), string(v1alpha1.ModeDryRun))
	}
	if budget := policy.MaxUnavailable; budget != nil {
		if n, err := intstr.GetScaledValueFromIntOrPercent(budget, 100, false); err != nil || n < 1 || budget.Type == intstr.String && n > 100 {
			r.refuse("spec.upgrade.maxUnavailable", "%q is no budget; give a number of nodes from 1, or a percentage such as 25%%", budget)
		}
	}
	target, _ := version.ParseSemantic(r.spec.Version)
	var last *version.Version
	for i := range policy.Through {
		step, path := &policy.Through[i], kube.Item("spec.upgrade.through", i)
		r.components(path+".components", &step.Components)
		components, err := release.Complete(step.Version, overlay(step.Components, r.spec.Components))
		this, parseErr := version.ParseSemantic(step.Version)
		switch err := cmp.Or(err, parseErr); {
		case err != nil:
			r.refuse(path+".version", "%v", err)
			continue
		case target != nil && this.Minor() >= target.Minor():
			r.refuse(path+".version", "%s is not on the way to %s; list only earlier minor versions", step.Version, r.spec.Version)
		case last != nil && this.Minor() <= last.Minor():
			r.refuse(path+".version", "%s follows %s; list one release of each minor version, the oldest first", step.Version, last)
		}
		last, step.Version, step.Components = this, strings.TrimPrefix(step.Version, "v"), components
	}
}

func overlay(over, under v1alpha1.Components) v1alpha1.Components {
	return v1alpha1.Components{
		Containerd: cmp.Or(over.Containerd, under.Containerd), Runc: cmp.Or(over.Runc, under.Runc),
		CNIPlugins: cmp.Or(over.CNIPlugins, under.CNIPlugins), KubeRouter: cmp.Or(over.KubeRouter, under.KubeRouter),
		HAProxy: cmp.Or(over.HAProxy, under.HAProxy), Etcd: cmp.Or(over.Etcd, under.Etcd),
		CoreDNS: cmp.Or(over.CoreDNS, under.CoreDNS), Pause: cmp.Or(over.Pause, under.Pause),
	}
}
