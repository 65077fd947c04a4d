// Package overview reads a set of clusters as a whole, and shows it to people.
package overview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Set is one, as it was read.
type Set struct {
	name       string
	members    []v1alpha1.Member
	placements []v1alpha1.Placement
	works      []v1alpha1.Work
}

// Read leaves out the Works, and so the details of what is the matter, for a user who may read only the set's namespace.
func Read(ctx context.Context, c client.Reader, name string) (*Set, error) {
	var (
		members    v1alpha1.MemberList
		placements v1alpha1.PlacementList
		works      v1alpha1.WorkList
	)
	if err := errors.Join(c.List(ctx, &members, client.InNamespace(name)), c.List(ctx, &placements, client.InNamespace(name))); err != nil {
		return nil, kube.Explain(err)
	}
	if err := c.List(ctx, &works, client.MatchingLabels{consts.FleetLabel: name}); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	// Those of a member that has left are about to be swept.
	present := map[string]bool{}
	for _, m := range members.Items {
		present[m.Status.Namespace] = m.DeletionTimestamp == nil
	}
	return &Set{name, members.Items, placements.Items, slices.DeleteFunc(works.Items, func(w v1alpha1.Work) bool { return !present[w.Namespace] })}, nil
}

func memberOf(w *v1alpha1.Work) string { return w.Labels[consts.MemberLabel] }

// Unanswered names those of some members that have a Work which they have not answered.
func (s *Set) Unanswered(members []string) []string {
	behind := map[string]bool{}
	for i := range s.works {
		if w := &s.works[i]; w.Status.ObservedGeneration != w.Generation {
			behind[memberOf(w)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool { return !behind[name] })
}

// Rolling says what each Placement waits for, if more syncs of some members could take it further.
func (s *Set) Rolling(members []string) (lines []string) {
	for _, p := range s.placements {
		if rollsOn(p.Status, members) {
			lines = append(lines, ui.SafeLine(p.Name+": "+p.Status.Message))
		}
	}
	return lines
}

// rollsOn reports whether one of some members is being given a revision, or soaks in it.
func rollsOn(status v1alpha1.PlacementStatus, members []string) bool {
	for _, stage := range status.Stages {
		soaks := status.Phase == v1alpha1.PlacementSoaking && stage.AvailableSince != nil && !stage.Passed
		for _, m := range stage.Members {
			if slices.Contains(members, m.Name) && (soaks || m.State == v1alpha1.StepRunning) {
				return true
			}
		}
	}
	return false
}

// Withheld says which Placements' latest revisions a member has yet to be given, and why.
func (s *Set) Withheld(member string) (lines []string) {
	for _, p := range s.placements {
		for _, stage := range p.Status.Stages {
			if slices.ContainsFunc(stage.Members, func(m v1alpha1.PlacedMember) bool { return m.Name == member && m.State == v1alpha1.StepWaiting }) {
				lines = append(lines, fmt.Sprintf("%s does not get revision %d of %s yet: %s", member, p.Status.Revision, p.Name, p.Status.Message))
			}
		}
	}
	return lines
}

// Failures names the Works that some members could not apply.
func (s *Set) Failures(members []string) error {
	var errs []error
	for i := range s.works {
		if w := &s.works[i]; slices.Contains(members, memberOf(w)) {
			errs = append(errs, failure(memberOf(w), w.Name, w.Status))
		}
	}
	return errors.Join(errs...)
}

func failure(member, work string, status v1alpha1.WorkStatus) error {
	if applied := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionApplied); applied != nil && applied.Status == metav1.ConditionFalse {
		return fmt.Errorf("%s could not be applied on %s: %s", work, member, ui.SafeLine(applied.Message))
	}
	return nil
}
