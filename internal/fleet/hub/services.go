package hub

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/fleet/content"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Services merges the exports of a set's members that share, and gives each of them the result.
func (h *Hub) Services(ctx context.Context, set string) error {
	members, err := h.members(ctx, set)
	if err != nil {
		return err
	}
	ranges := map[string]fleet.Ranges{}
	for i := range members {
		ranges[members[i].Name] = fleet.RangesOf(&members[i])
	}
	sortByRightToShare(members, ranges)
	var (
		sharers []*v1alpha1.Member
		taken   []fleet.Ranges
		exports []export
		errs    []error
	)
	for i := range members {
		m := &members[i]
		if !staying(m) {
			continue
		}
		shares, err := h.admitSharer(ctx, m, ranges[m.Name], taken)
		if errs = append(errs, err); !shares {
			continue
		}
		var report v1alpha1.MemberReport
		if err := h.Cache.Get(ctx, client.ObjectKey{Namespace: m.Status.Namespace, Name: fleet.ReportName}, &report); client.IgnoreNotFound(err) != nil {
			return err
		}
		sharers, taken = append(sharers, m), append(taken, ranges[m.Name])
		for _, exported := range report.Status.Exports {
			exports = append(exports, export{m, ranges[m.Name].Pods, exported})
		}
	}
	spec := v1alpha1.WorkSpec{Imports: merge(exports)}
	spec.Digest = content.Digest(spec.Imports)
	for _, m := range sharers {
		errs = append(errs, h.putServices(ctx, m, spec))
	}
	return errors.Join(errs...)
}

// sortByRightToShare puts first whoever shares already, unless its own word is the trouble: no report may put another member out.
func sortByRightToShare(members []v1alpha1.Member, ranges map[string]fleet.Ranges) {
	var routed []netip.Prefix
	for i := range members {
		if isSharing(&members[i]) {
			routed = append(routed, ranges[members[i].Name].Pods...)
		}
	}
	isRouted := func(services netip.Prefix) bool { return slices.ContainsFunc(routed, services.Overlaps) }
	precedence := map[string]int{}
	for i := range members {
		if m := &members[i]; isSharing(m) && !slices.ContainsFunc(ranges[m.Name].Services, isRouted) {
			precedence[m.Name] = -1
		}
	}
	slices.SortStableFunc(members, func(a, b v1alpha1.Member) int {
		return cmp.Or(precedence[a.Name]-precedence[b.Name], a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
}

func isSharing(m *v1alpha1.Member) bool {
	return meta.IsStatusConditionTrue(m.Status.Conditions, v1alpha1.ConditionSharing)
}

// admitSharer takes the Work from a member that cannot share, before it says so.
func (h *Hub) admitSharer(ctx context.Context, m *v1alpha1.Member, own fleet.Ranges, taken []fleet.Ranges) (shares bool, _ error) {
	wants, overlap := len(m.Spec.PodCIDRs) > 0, ""
	for i := 0; wants && overlap == "" && i < len(taken); i++ {
		overlap = own.Overlap(taken[i])
	}
	if shares = wants && overlap == ""; !shares && isSharing(m) {
		if err := h.API.Delete(ctx, &v1alpha1.Work{ObjectMeta: ownedBy(m, fleet.ServicesWork)}); client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	return shares, client.IgnoreNotFound(kube.UpdateStatus(ctx, h.API, m, func(m *v1alpha1.Member) {
		switch {
		case !wants:
			meta.RemoveStatusCondition(&m.Status.Conditions, v1alpha1.ConditionSharing)
		case shares:
			setCondition(&m.Status.Conditions, m.Generation, v1alpha1.ConditionSharing, kube.Truth(true), "Sharing", "")
		default:
			setCondition(&m.Status.Conditions, m.Generation, v1alpha1.ConditionSharing, kube.Truth(false), "NetworksOverlap", overlap)
		}
	}))
}

func (h *Hub) putServices(ctx context.Context, m *v1alpha1.Member, spec v1alpha1.WorkSpec) error {
	work := &v1alpha1.Work{ObjectMeta: ownedBy(m, fleet.ServicesWork)}
	err := h.Cache.Get(ctx, client.ObjectKeyFromObject(work), work)
	if err == nil && work.Spec.Digest == spec.Digest {
		return nil
	}
	if work.Spec = *spec.DeepCopy(); apierrors.IsNotFound(err) {
		return h.API.Create(ctx, work)
	} else if err != nil {
		return err
	}
	return h.API.Update(ctx, work)
}

type export struct {
	member *v1alpha1.Member
	pods   []netip.Prefix
	v1alpha1.ExportedService
}

// merge lets the oldest export of each name fix what the Service is, even while its member is silent.
func merge(exports []export) []v1alpha1.ImportedService {
	slices.SortFunc(exports, func(a, b export) int {
		return cmp.Or(a.Created.Compare(b.Created.Time), strings.Compare(a.member.Name, b.member.Name))
	})
	byName := map[string]*v1alpha1.ImportedService{}
	for _, e := range exports {
		key := e.Namespace + "/" + e.Name
		if byName[key] == nil {
			byName[key] = &v1alpha1.ImportedService{SharedService: e.SharedService}
		}
		imported := byName[key]
		endpoints, foreign := e.endpointsFor(imported.Ports)
		imported.Exporters = append(imported.Exporters, v1alpha1.Exporter{Member: e.member.Name, Conflict: conflict(imported.SharedService, e.SharedService), Foreign: foreign})
		if meta.IsStatusConditionTrue(e.member.Status.Conditions, v1alpha1.ConditionConnected) {
			imported.Endpoints = append(imported.Endpoints, endpoints...)
		}
	}
	var imports []v1alpha1.ImportedService
	for _, key := range slices.Sorted(maps.Keys(byName)) {
		imports = append(imports, *byName[key])
	}
	return imports
}

func conflict(oldest, other v1alpha1.SharedService) string {
	switch {
	case !equality.Semantic.DeepEqual(oldest.Ports, other.Ports):
		return string(mcs.ServiceExportReasonPortConflict)
	case oldest.Headless != other.Headless:
		return string(mcs.ServiceExportReasonTypeConflict)
	case oldest.Sticky != other.Sticky:
		return string(mcs.ServiceExportReasonSessionAffinityConflict)
	}
	return ""
}

// endpointsFor keeps the ports that the export has in common with the import, and the addresses that are the member's own.
func (e export) endpointsFor(ports []v1alpha1.SharedPort) (kept []v1alpha1.SharedEndpoints, foreign int32) {
	for _, group := range e.Endpoints {
		group = v1alpha1.SharedEndpoints{
			Member: e.member.Name,
			Ports: slices.DeleteFunc(slices.Clone(group.Ports), func(pods v1alpha1.SharedPort) bool {
				return !slices.ContainsFunc(ports, func(p v1alpha1.SharedPort) bool { return p.Name == pods.Name && slices.Contains(e.Ports, p) })
			}),
			Addresses: slices.DeleteFunc(slices.Clone(group.Addresses), func(text string) bool {
				address, _ := netip.ParseAddr(text)
				outside := !slices.ContainsFunc(e.pods, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
				if outside {
					foreign++
				}
				return outside
			}),
		}
		if len(group.Addresses) > 0 && (len(group.Ports) > 0 || len(ports) == 0) {
			kept = append(kept, group)
		}
	}
	return kept, foreign
}
