package planner

import "kk.dev/kk/pkg/apis/v1alpha1"

// Identify returns the cluster's ID, from the hosts' records and the store. It is empty if a new cluster is to be made.
func Identify(in Input) string { return in.ID }

// Make checks the hosts and works out the steps.
func Make(in Input) Plan {
	return Plan{ID: in.ID, Problems: []v1alpha1.Problem{{Reason: "NotImplemented", Message: "the planner is not written yet"}}}
}
