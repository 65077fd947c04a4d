package overview

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// The bounds that keep a large fleet on a screen. Members that are in trouble come first.
const (
	maxMembers = 30
	maxNotes   = 30
)

// CommandFor returns the line to paste for one of kk's commands on an object.
type CommandFor func(verb string, object metav1.Object) string

// page takes members' words, and so makes every cell safe for a terminal.
type page struct{ *tabwriter.Writer }

func newPage(out io.Writer) page { return page{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(ui.SafeLine(cell), "-")
	}
	fmt.Fprintln(p, strings.Join(cells, "\t"))
}

func (p page) notes(lines []string) {
	if len(lines) > 0 {
		fmt.Fprintln(p)
	}
	for _, line := range lines[:min(len(lines), maxNotes)] {
		p.row(line)
	}
	if len(lines) > maxNotes {
		p.row(fmt.Sprintf("and %d more lines; `kk get works -A -o yaml` has all", len(lines)-maxNotes))
	}
}

// Print shows the set. It judges silence at now, since a hub with no Manager does so only when a command changes something.
func (s *Set) Print(out io.Writer, now time.Time, command CommandFor) error {
	p := newPage(out)
	var notes []string
	if len(s.members) == 0 {
		p.row("The set " + s.name + " has no members; `kk fleet join` adds one.")
	} else {
		notes = s.printMembers(p, now)
	}
	if len(s.placements) > 0 {
		fmt.Fprintln(p)
		p.row("PLACEMENT", "REVISION", "PHASE", "AVAILABLE", "MESSAGE")
	}
	for _, placement := range s.placements {
		status := placement.Status
		var stages []string
		for _, stage := range status.Stages {
			done := len(slices.DeleteFunc(slices.Clone(stage.Members), func(m v1alpha1.PlacedMember) bool { return m.State != v1alpha1.StepDone }))
			stages = append(stages, fmt.Sprintf("%s %d/%d", stage.Name, done, len(stage.Members)))
		}
		if status.ObservedGeneration != placement.Generation {
			status.Phase, status.Message = "", "its last change is taken up by the next sync or export, or by a controller manager"
		}
		switch status.Phase {
		case v1alpha1.PlacementAwaitingApproval:
			notes = append(notes, fmt.Sprintf("%s: `%s` lets the stage begin", placement.Name, command("fleet approve", &placement)))
		case v1alpha1.PlacementPaused:
			notes = append(notes, placement.Name+": apply it with `paused: false` to go on")
		}
		p.row(placement.Name, fmt.Sprint(status.Revision), string(status.Phase), strings.Join(stages, ", "), status.Message)
	}
	for i := range s.works {
		notes = append(notes, workNotes(memberOf(&s.works[i])+": "+s.works[i].Name, s.works[i].Status, now)...)
	}
	p.notes(notes)
	return p.Flush()
}

func (s *Set) printMembers(p page, now time.Time) (notes []string) {
	runs := map[string][]string{}
	for _, placement := range s.placements {
		for _, stage := range placement.Status.Stages {
			for _, m := range stage.Members {
				if m.Revision > 0 {
					runs[m.Name] = append(runs[m.Name], describeShare(placement.Name, m))
				}
			}
		}
	}
	well := func(m v1alpha1.Member) int {
		if stateOf(&m, now) == "Healthy" && !slices.ContainsFunc(runs[m.Name], func(share string) bool { return strings.Contains(share, "(") }) {
			return 1
		}
		return 0
	}
	members := slices.Clone(s.members)
	if len(members) > maxMembers {
		slices.SortStableFunc(members, func(a, b v1alpha1.Member) int { return well(a) - well(b) })
	}
	p.row("MEMBER", "CARRIER", "STATE", "HEARD", "VERSION", "NODES", "CPU", "MEMORY", "RUNS")
	for _, m := range members[:min(len(members), maxMembers)] {
		var heard, nodes, cpu, memory string
		has := m.Status.Properties
		if m.Status.LastHeard != nil {
			heard, nodes = duration.HumanDuration(max(0, now.Sub(m.Status.LastHeard.Time)))+" ago", fmt.Sprintf("%d/%d", has.ReadyNodes, has.Nodes)
		}
		if has.CPU != nil && has.Memory != nil {
			cpu, memory = has.CPU.String(), ui.Size(has.Memory.Value())
		}
		p.row(m.Name, string(m.Spec.Carrier), stateOf(&m, now), heard, has.Version, nodes, cpu, memory, strings.Join(runs[m.Name], ", "))
		for _, name := range []string{v1alpha1.ConditionHealthy, v1alpha1.ConditionSharing} {
			if c := meta.FindStatusCondition(m.Status.Conditions, name); c != nil && c.Status != metav1.ConditionTrue && c.Message != "" {
				notes = append(notes, m.Name+": "+c.Message)
			}
		}
	}
	if len(members) > maxMembers {
		notes = append([]string{fmt.Sprintf("%d more members are not shown; `kk get members` lists all", len(members)-maxMembers)}, notes...)
	}
	return notes
}

func describeShare(placement string, m v1alpha1.PlacedMember) string {
	mark := map[v1alpha1.StepState]string{v1alpha1.StepRunning: " (not ready)", v1alpha1.StepFailed: " (failed)", v1alpha1.StepSkipped: " (skipped)"}[m.State]
	if mark == "" && m.Drifted {
		mark = " (drifted)"
	}
	return fmt.Sprintf("%s:%d%s", placement, m.Revision, mark)
}

func stateOf(m *v1alpha1.Member, now time.Time) string {
	switch heard := m.Status.LastHeard; {
	case m.DeletionTimestamp != nil:
		return "Leaving"
	case heard == nil:
		return "Joining"
	case now.Sub(heard.Time) > fleet.Silence(m):
		return "Silent"
	case m.Status.Properties.Unknown != "":
		return "Unknown"
	case m.Status.Properties.Problem != "":
		return "Unhealthy"
	}
	return "Healthy"
}

// workNotes has a line for each object that something is the matter with, or that was repaired in the last day.
func workNotes(about string, status v1alpha1.WorkStatus, now time.Time) (lines []string) {
	for _, object := range slices.Concat(status.Objects, status.Repairs) {
		text := object.Message
		if object.Time != nil {
			if now.Sub(object.Time.Time) > 24*time.Hour {
				continue
			}
			text += ", and was repaired at " + object.Time.Local().Format(time.DateTime)
		}
		lines = append(lines, fmt.Sprintf("%s: %s: %s", about, object.ObjectName, text))
		for _, d := range object.Differences {
			lines = append(lines, fmt.Sprintf("  %s: wanted %s, found %s", d.Path, cmp.Or(d.Wanted, "none"), cmp.Or(d.Found, "none")))
		}
	}
	return lines
}

// PrintReport shows a site what became of a Parcel. It fails if a Work could not be applied.
func PrintReport(out io.Writer, parcel *fleet.Parcel, report *fleet.Report) error {
	p := newPage(out)
	var (
		notes []string
		errs  []error
	)
	if parcel.Leaving {
		p.row("The cluster has left the set " + parcel.Set + ", and keeps its workloads.")
	}
	for _, work := range parcel.Works {
		status, answered := report.Works[work.UID]
		state := "not Available"
		switch {
		case !answered:
			continue
		case status.Removed:
			state = "removed"
		case meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionAvailable):
			state = "Available"
		}
		p.row(work.Name, fmt.Sprint("revision ", work.Spec.Revision), state)
		notes, errs = append(notes, workNotes(work.Name, status, time.Now())...), append(errs, failure(parcel.Member, work.Name, status))
	}
	p.notes(notes)
	return errors.Join(append(errs, p.Flush())...)
}
