// Package fleet holds what a hub and its members have in common: names, and the two messages of a sync,
// whichever carrier takes them.
package fleet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

const (
	// ReportName is that of the one MemberReport in a member's namespace.
	ReportName = "report"
	// ServicesWork names the Work that holds the shared Services. No Placement's name has a dot.
	ServicesWork = "shared.services"
	// LastStage is that of the members which no stage of a Placement chooses.
	LastStage = "rest"
	// Heartbeat is the time between two reports of an agent.
	Heartbeat = 15 * time.Second
)

// Parcel is all that a member is to have. It is never a change to an earlier one, so any may be lost.
type Parcel struct {
	v1alpha1.MemberReportSpec
	Works []Work `json:"works"`
}

// Work is one of a Parcel.
type Work struct {
	Name       string            `json:"name"`
	UID        types.UID         `json:"uid"`
	Generation int64             `json:"generation"`
	Spec       v1alpha1.WorkSpec `json:"spec"`
	// Deleted is the only thing that makes a member remove a Work's objects. One that is merely absent leaves them.
	Deleted bool `json:"deleted,omitempty"`
}

// Report answers a Parcel.
type Report struct {
	From v1alpha1.MemberIdentity `json:"from"`
	// Heartbeat's Sequence is 0 unless the Report is carried, and so may come late or twice.
	Heartbeat v1alpha1.MemberReportStatus       `json:"heartbeat"`
	Works     map[types.UID]v1alpha1.WorkStatus `json:"works"`
}

// Identity returns a Member's.
func Identity(m *v1alpha1.Member) v1alpha1.MemberIdentity {
	return v1alpha1.MemberIdentity{Set: m.Namespace, Member: m.Name, Membership: m.Spec.Membership, ClusterID: m.Spec.ClusterID}
}

// Namespace names a member's own on the hub. A cluster that joins again gets another, so it never waits for the last to go.
func Namespace(id v1alpha1.MemberIdentity) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{id.Set, id.Member, id.Membership}, "/")))
	return fmt.Sprintf("%s%.32s-%x", namespacePrefix, id.Member, sum[:8])
}

const namespacePrefix = "kk-member-"

// IsMemberNamespace reports whether Namespace could have given a name. No label alone gets a namespace swept.
func IsMemberNamespace(name string) bool { return strings.HasPrefix(name, namespacePrefix) }

// Word is an entry of a Placement's spec.approved or spec.skipped.
func Word(revision int32, name string) string { return fmt.Sprintf("%d/%s", revision, name) }

// Silence is how long a member counts as connected after a report.
func Silence(m *v1alpha1.Member) time.Duration {
	byCarrier := map[v1alpha1.Carrier]time.Duration{v1alpha1.CarrierAgent: 6 * Heartbeat, v1alpha1.CarrierPush: 24 * time.Hour, v1alpha1.CarrierFile: 30 * 24 * time.Hour}
	return cmp.Or(time.Duration(m.Spec.SilenceSeconds)*time.Second, byCarrier[m.Spec.Carrier])
}

// Architectures are those of the images that a member needs.
func Architectures(m *v1alpha1.Member) []string {
	for _, known := range [][]string{m.Status.Properties.Architectures, m.Spec.Architectures} {
		if len(known) > 0 {
			return known
		}
	}
	return []string{"amd64"}
}
