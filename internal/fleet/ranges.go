package fleet

import (
	"fmt"
	"net/netip"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Ranges are the addresses that a member uses.
type Ranges struct {
	member string
	// Pods come from the hub's operator, and Services from the member's own report.
	Pods, Services []netip.Prefix
}

// RangesOf leaves out what is no range.
func RangesOf(m *v1alpha1.Member) Ranges {
	return Ranges{m.Name, prefixes(m.Spec.PodCIDRs), prefixes(m.Status.Properties.ServiceCIDRs)}
}

func prefixes(ranges []string) (parsed []netip.Prefix) {
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			parsed = append(parsed, prefix)
		}
	}
	return parsed
}

// Overlap says why two members cannot share Services, if they cannot. Their Services' ranges may be the same, as those are never routed.
func (r Ranges) Overlap(other Ranges) string {
	for _, c := range []struct {
		own, theirs []netip.Prefix
		what, with  string
	}{
		{r.Pods, other.Pods, "pods", "pods"},
		{r.Pods, other.Services, "pods", "Services"},
		{r.Services, other.Pods, "Services", "pods"},
	} {
		for _, own := range c.own {
			for _, theirs := range c.theirs {
				if own.Overlaps(theirs) {
					return fmt.Sprintf("the %s of %s, %s, overlap the %s of %s, %s", c.what, r.member, own, c.with, other.member, theirs)
				}
			}
		}
	}
	return ""
}
