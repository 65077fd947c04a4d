package admission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/fleet/content"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/roll"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// maxContent keeps a Placement, with the copy that kubectl apply adds, and each of its revisions within the API's limits.
const maxContent = 700 << 10

func noNeeds[T any](*T) Needs { return Needs{} }

func (r *report) label(path, name string) {
	if validation.IsDNS1123Label(name) != nil {
		r.refuse(path, "%q is not up to 63 lower-case letters, digits and inner dashes", name)
	}
}

func checkMember(r *report, member, _ *v1alpha1.Member) {
	r.label("metadata.name", member.Name)
	if key := member.Spec.Key; key != "" {
		if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil || public.Type() != ssh.KeyAlgoED25519 {
			r.refuse("spec.key", "give the key on the site's card, which `kk fleet card` writes")
		}
	}
	for i, text := range member.Spec.PodCIDRs {
		if prefix, err := netip.ParsePrefix(text); err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() {
			r.refuse(kube.Item("spec.podCIDRs", i), "%q is not an IPv4 range, such as 10.244.0.0/16", text)
		}
	}
}

func checkPlacement(r *report, p, _ *v1alpha1.Placement) {
	spec := &p.Spec
	r.label("metadata.name", p.Name)
	r.choice("spec.members", spec.Members)
	r.budget("spec.maxUnavailable", spec.MaxUnavailable)
	r.content(&spec.PlacementContent)
	for i, stage := range spec.Stages {
		at := kube.Item("spec.stages", i)
		if r.label(at+".name", stage.Name); stage.Name == fleet.LastStage && i < len(spec.Stages)-1 {
			r.refuse(at+".name", "only the last stage can be named %s", fleet.LastStage)
		}
		r.choice(at+".members", stage.Members)
		r.budget(at+".maxUnavailable", stage.MaxUnavailable)
	}
	for field, words := range map[string][]string{"approved": spec.Approved, "skipped": spec.Skipped} {
		for i, word := range words {
			number, name, _ := strings.Cut(word, "/")
			if _, err := strconv.ParseUint(number, 10, 31); err != nil || validation.IsDNS1123Label(name) != nil {
				r.refuse(kube.Item("spec."+field, i), "%q is not a revision's number, a slash and a name, such as 3/east", word)
			}
		}
	}
}

func (r *report) choice(at string, choice v1alpha1.MemberChoice) {
	if len(choice.Names) == 0 && choice.Selector == nil {
		r.refuse(at, "give names or a selector; `selector: {}` chooses all")
	}
	for i, name := range choice.Names {
		r.label(kube.Item(at+".names", i), name)
	}
	r.selector(at+".selector", choice.Selector)
}

func (r *report) budget(at string, maxUnavailable *intstr.IntOrString) {
	if _, err := roll.Budget(maxUnavailable, 1); err != nil {
		r.refuse(at, "%v", err)
	}
}

func (r *report) content(c *v1alpha1.PlacementContent) {
	if text, _ := json.Marshal(c); len(text) > maxContent {
		r.refuse("spec.manifests", "with the patches they come to %d KiB, and a Placement holds %d; split it", len(text)>>10, maxContent>>10)
		return
	}
	var names []v1alpha1.ObjectName
	for i, raw := range c.Manifests {
		object, err := content.Parse(raw)
		if err != nil {
			r.refuse(kube.Item("spec.manifests", i), "%v", err)
		} else if name := content.Name(object); slices.Contains(names, name) {
			r.refuse(kube.Item("spec.manifests", i), "%s is listed twice", name)
		} else {
			names = append(names, name)
		}
	}
	for i, patch := range c.Patches {
		at := kube.Item("spec.patches", i)
		switch r.choice(at+".members", patch.Members); {
		case (patch.Merge == nil) == (len(patch.Operations) == 0):
			r.refuse(at, "a patch has either merge or operations")
		case !slices.ContainsFunc(names, func(name v1alpha1.ObjectName) bool { return content.Targets(patch, name) }):
			r.refuse(at+".target", "no manifest has this kind, name and namespace")
		// Operations may build on an earlier patch, which depends on the member.
		case patch.Merge != nil || i == 0:
			if err := content.Patch(slices.Clone(c.Manifests), c, i); err != nil {
				r.refuse(at, "%v", err)
			}
		}
	}
}

// NamespaceInUse refuses the deletion of a set that has members, or of a member's own namespace.
// members are those of the set that the namespace's labels name.
func NamespaceInUse(name string, members []v1alpha1.Member) error {
	var staying []string
	for _, m := range members {
		if m.Namespace == name {
			staying = append(staying, m.Name)
		} else if fleet.Namespace(fleet.Identity(&m)) == name {
			return fmt.Errorf("it belongs to member %s of the set %s, and goes when that has left: use `kk fleet leave`", m.Name, m.Namespace)
		}
	}
	if len(staying) > 0 {
		return fmt.Errorf("it is a set of clusters that still has the members %s: use `kk fleet leave` for each first", suggest.List(staying))
	}
	return nil
}

// SetOf names the set whose members NamespaceInUse needs.
func SetOf(namespace metav1.Object) string {
	return cmp.Or(namespace.GetLabels()[consts.FleetLabel], namespace.GetName())
}
