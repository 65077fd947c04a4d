// Package certificates renews a cluster's certificates. kk signs them itself, so it needs only SSH.
package certificates

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/cluster/expiry"
	"kk.dev/kk/internal/cluster/hostwork"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/operation/work"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Type is the Operation RenewCertificates.
var Type = work.Type{Check: check, Stages: stages}

func check(_ context.Context, s *work.Scope) error {
	if s.Seen.Keys == nil {
		return errors.New("the cluster's authorities are neither in the store nor on a control plane that answers")
	}
	return nil
}

func stages(*v1alpha1.Operation) []work.Stage {
	of := func(role v1alpha1.Role) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{consts.RoleLabel: string(role)}}
	}
	return []work.Stage{
		{Name: "control-planes", Selector: of(v1alpha1.RoleControlPlane), Rescue: true, Urgent: true, Examine: examine, Do: do},
		{Name: "workers", Selector: of(v1alpha1.RoleWorker), Rescue: true, Urgent: true, Harmless: true, Examine: examine, Do: do},
		{Name: "api", Selector: of(v1alpha1.RoleControlPlane), Pick: v1alpha1.PickFirst, Rescue: true, Urgent: true, Harmless: true, Examine: examineAPI},
	}
}

// apiPatience outlasts the kubelet's longest wait between two starts of a pod.
const apiPatience = 6 * time.Minute

// examineAPI is the only wait in a cluster that was down, where no control plane can come back before most are renewed.
func examineAPI(ctx context.Context, s *work.Scope, _ string) (work.Need, error) {
	if s.Operation.Spec.Mode == v1alpha1.ModeDryRun {
		return work.Need{Nothing: true}, nil
	}
	return work.Need{Nothing: true, Summary: "the API answers"}, awaitAPI(ctx, s, apiPatience)
}

func awaitAPI(ctx context.Context, s *work.Scope, patience time.Duration) error {
	for began := time.Now(); ; {
		api, err := s.Connect(ctx)
		if err == nil {
			why := api.Observe(ctx).Unreachable
			if why == "" {
				return nil
			}
			err = errors.New(why)
		}
		if time.Since(began) >= patience {
			return fmt.Errorf("the certificates are renewed, but the API does not answer: %w", err)
		}
		if err := clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// renewal is what a host is to get.
type renewal struct {
	certificates map[string]string
	// lines say what becomes of each certificate.
	lines []string
}

func examine(ctx context.Context, s *work.Scope, host string) (work.Need, error) {
	r, err := prepare(ctx, s, host)
	// A failed turn may have replaced them all, and left the restarts.
	nothing := len(r.certificates) == 0 && s.Noted("begun/"+host) == ""
	summary := fmt.Sprintf("renew %d certificates", len(r.certificates))
	if nothing {
		summary = "no certificate needs renewing"
	}
	return work.Need{Nothing: nothing, Summary: summary, Diff: strings.Join(r.lines, "\n")}, err
}

func do(ctx context.Context, s *work.Scope, host string) error {
	r, err := prepare(ctx, s, host)
	if err != nil {
		return err
	}
	if err := s.Note(ctx, "begun/"+host, "true"); err != nil {
		return err
	}
	claim := hostwork.Claim(s.Task())
	_, err = s.Run(ctx, host, "renew", childrun.Job{Playbook: "renew.yaml", Vars: struct {
		hostwork.Claimant
		Certificates map[string]string `json:"certificates"`
	}{claim, r.certificates}})
	return err
}

func prepare(ctx context.Context, s *work.Scope, host string) (renewal, error) {
	result, err := s.Run(ctx, host, "certificates", childrun.Job{Playbook: "certificates.yaml", Vars: struct{}{}, ReadOnly: true})
	if err != nil {
		return renewal{}, err
	}
	var files map[string]string
	if err := json.Unmarshal(result.Output, &files); err != nil {
		return renewal{}, fmt.Errorf("reading the host's certificates: %w", err)
	}
	return renew(s.Seen.Keys, files, expiry.Validity(s.Seen.Spec), s.Operation.CreationTimestamp.Time)
}

// renew passes over what was renewed after began. Otherwise a manager that dies with the API server which it restarts would never get further.
func renew(keys *pki.Keys, files map[string]string, validity time.Duration, began time.Time) (renewal, error) {
	r := renewal{certificates: map[string]string{}}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		chain, err := certutil.ParseCertsPEM([]byte(files[path]))
		if err != nil {
			return r, fmt.Errorf("%s is damaged (%w); restore it, or remove the host from the cluster and add it again", path, err)
		}
		old := chain[0]
		// A kubelet renews its own, unless it has been cut off until it is too late.
		if old.IsCA || strings.HasPrefix(path, "/var/lib/kubelet/") && time.Until(old.NotAfter) > min(validity/10, 24*time.Hour) {
			continue
		}
		text, err := keys.Renew(old, validity)
		if errors.Is(err, pki.ErrForeign) {
			r.lines = append(r.lines, fmt.Sprintf("  %s is left to end on %s: %v", path, day(old.NotAfter), err))
			continue
		} else if err != nil {
			return r, fmt.Errorf("%s: %w", path, err)
		}
		renewed, err := certutil.ParseCertsPEM(text)
		if err != nil {
			return r, err
		}
		if end := old.NotAfter; renewed[0].NotAfter.Equal(end) || !end.Before(began.Add(validity)) && end.Before(renewed[0].NotAfter) && time.Until(end) > validity/3 {
			r.lines = append(r.lines, fmt.Sprintf("  %s is left to end on %s: it is as new as it can be", path, day(old.NotAfter)))
			continue
		}
		r.certificates[path] = string(text)
		r.lines = append(r.lines, fmt.Sprintf("- %s ends on %s\n+ %[1]s ends on %[3]s", path, day(old.NotAfter), day(renewed[0].NotAfter)))
	}
	return r, nil
}

func day(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }
