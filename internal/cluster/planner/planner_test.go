package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// scenario is a state of the world, and the plan for it. A plan that is not refused is then carried out, and must be enough.
type scenario struct {
	name string
	// from are the hosts of the cluster that runs at first, and to those of the file if they differ.
	from, to string
	then     func(w *world)
	// see changes what is observed, which leaves the plan unexecuted.
	see    func(in *planner.Input)
	delete bool

	// steps are all of them, in any order. order holds chains such as "Drain w1 < Reset w1", and apart pairs that do not wait for each other.
	steps        string
	order, apart []string
	// problems are all of them, as "Reason host", with "?" before a warning.
	problems string
	says     string
}

func list(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ", ")
}

func play(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(t, strings.Fields(s.from)...)
			if s.from != "" {
				w.converge()
			}
			if s.to != "" {
				w.want(strings.Fields(s.to)...)
			}
			if s.then != nil {
				s.then(w)
			}
			in := w.observe()
			if in.Delete = s.delete; s.see != nil {
				s.see(&in)
			}
			plan := planner.Make(in)
			s.check(t, plan)
			if w.deleting = s.delete; s.see == nil && !plan.Refused() && !t.Failed() {
				require.True(t, w.execute(plan, orderly{}))
				if !s.delete {
					assert.Empty(t, titles(w.plan()), "the next plan")
				}
			}
		})
	}
}

func (s scenario) check(t *testing.T, plan planner.Plan) {
	var problems []string
	for _, p := range plan.Problems {
		assert.NotEmpty(t, p.Remedy, p.Reason)
		problems = append(problems, map[bool]string{true: "?"}[p.Warning]+strings.TrimSpace(p.Reason+" "+p.Host))
	}
	assert.ElementsMatch(t, list(s.problems), problems, "%+v", plan.Problems)
	require.ElementsMatch(t, list(s.steps), titles(plan))
	assert.Contains(t, fmt.Sprint(plan), s.says)
	for _, chain := range s.order {
		names := strings.Split(chain, " < ")
		for i := 1; i < len(names); i++ {
			assert.True(t, waits(t, plan, names[i], names[i-1]), "%s must wait for %s", names[i], names[i-1])
		}
	}
	for _, pair := range s.apart {
		a, b, _ := strings.Cut(pair, " | ")
		assert.False(t, waits(t, plan, a, b) || waits(t, plan, b, a), "%s and %s must not wait for each other", a, b)
	}
}

func waits(t *testing.T, plan planner.Plan, later, earlier string) bool {
	all := titles(plan)
	require.Subset(t, all, []string{later, earlier})
	return slices.ContainsFunc(plan.Steps[slices.Index(all, later)].After, func(i int) bool {
		return all[i] == earlier || waits(t, plan, all[i], earlier)
	})
}

// joins lists the steps of hosts that join.
func joins(hosts string) string { return each("Prepare Join Label", hosts) }

func each(actions, hosts string) string {
	var all []string
	for _, host := range strings.Fields(hosts) {
		for _, action := range strings.Fields(actions) {
			all = append(all, action+" "+host)
		}
	}
	return strings.Join(all, ", ")
}

func and(lists ...string) string { return strings.Join(lists, ", ") }

func off(hosts ...string) func(*world) {
	return func(w *world) {
		for _, name := range hosts {
			w.box(name).off = true
		}
	}
}

func cut(step string, point int) func(*world) {
	return func(w *world) { require.False(w.t, w.execute(w.plan(), cutAt{step, point})) }
}

func inTurn(all ...func(*world)) func(*world) {
	return func(w *world) {
		for _, f := range all {
			f(w)
		}
	}
}

func want(hosts string) func(*world) { return func(w *world) { w.want(strings.Fields(hosts)...) } }
func wipe(host string) func(*world)  { return func(w *world) { w.box(host).wipe() } }

const create = "Prepare c1, Initialize c1, Label c1, Install kube-router"

var hooks = v1alpha1.Hooks{BeforeSetup: []string{"a.yaml"}, AfterSetup: []string{"b.yaml"}}

func TestCreate(t *testing.T) {
	play(t, []scenario{{
		name: "three control planes and two workers", to: "c1 c2 c3 w1 w2",
		then: func(w *world) {
			w.addons = append(w.addons, planner.Addon{Name: "z", Revision: "1"}, planner.Addon{Name: "a", Revision: "1"})
		},
		steps: and(create, joins("c2 c3 w1 w2"), "Install z, Install a"),
		order: []string{"Prepare c1 < Initialize c1 < Join c2 < Join c3 < Install z < Install a", "Initialize c1 < Join w2 < Install z", "Initialize c1 < Install kube-router"},
		apart: []string{"Prepare w1 | Initialize c1", "Join w1 | Join w2", "Join w1 | Join c2", "Install kube-router | Join w1", "Label w2 | Join w1"},
	}, {
		name: "hooks and swap", to: "c1",
		then:  func(w *world) { w.spec.Hooks, w.box("c1").Swap = hooks, true },
		steps: and(create, "BeforeSetup c1, AfterSetup c1"), says: "turn swap off",
		order: []string{"BeforeSetup c1 < Prepare c1 < Initialize c1 < AfterSetup c1"},
	}, {
		name: "an unreachable new host", to: "c1 w1", then: off("w1"), problems: "Unreachable w1",
	}, {
		name: "the host that began goes on, wherever it is listed", to: "c2 c1 c3",
		then:  inTurn(cut("Initialize c2", 3), want("c1 c2 c3")),
		steps: and("Prepare c2, Initialize c2, Label c2, Install kube-router", joins("c1 c3")),
	}, {
		name: "the setting that broke the initialisation is corrected", to: "c1",
		then:  inTurn(cut("Initialize c1", 3), func(w *world) { w.spec.Network.PodCIDR = "10.200.0.0/16" }),
		steps: and("Reset c1", create), order: []string{"Reset c1 < Prepare c1"},
	}, {
		name: "the host that could not initialise is replaced", to: "c2",
		then:  inTurn(cut("Initialize c2", 3), want("c1")),
		steps: and("Reset c2, Forget c2", create), order: []string{"Reset c2 < Initialize c1 < Forget c2"},
	}, {
		name: "the keys are lost before any host has them", to: "c1 w1",
		then:  inTurn(cut("Initialize c1", 0), (*world).loseStore),
		steps: and("Reset c1, Reset w1", create, joins("w1")), order: []string{"Reset w1 < Initialize c1"},
	}, {
		name: "the store is lost during the initialisation", to: "c1 w1",
		then: inTurn(cut("Initialize c1", 3), (*world).loseStore), steps: and(create, joins("w1")),
	}})
}

func TestAnyCutIsFinished(t *testing.T) {
	for _, change := range [][2]string{
		{"", "c1 c2 c3 w1"}, {"c1 w1", "c1 c2 c3 w1"}, {"c1 c2 c3 w1", "c2 w1"}, {"c1 c2 c3 w1", "c4 c5 c6 w2"}, {"c1 w1", "c2 w1"},
	} {
		start := func() *world {
			w := newWorld(t, strings.Fields(change[0])...)
			if w.spec.Hooks = hooks; change[0] != "" {
				w.converge()
			}
			w.want(strings.Fields(change[1])...)
			return w
		}
		for _, step := range titles(start().plan()) {
			for point := 0; ; point++ {
				w := start()
				if w.execute(w.plan(), cutAt{step, point}) {
					break
				}
				w.converge()
				assert.Len(t, w.machines, len(w.spec.Hosts))
				assert.Len(t, w.cluster().nodes, len(w.spec.Hosts))
				assert.Len(t, w.clusters, 1)
			}
		}
	}
}

func TestNeverInitializedTwice(t *testing.T) {
	play(t, []scenario{
		{name: "the only control plane is down and replaced", from: "c1", to: "c2", then: off("c1"), problems: "ClusterMayExist c1, ?NotReset c1"},
		{name: "it is given another machine's address", from: "c1", then: func(w *world) { w.entry("c1").Address = addressOf("c2") }, problems: "ClusterMayExist c1"},
		{name: "it died while initialising", to: "c1", then: inTurn(cut("Initialize c1", 3), off("c1"), want("c2")), problems: "ClusterMayExist c1, ?NotReset c1"},
		{name: "it is down, and the store is lost", from: "c1", to: "c2 c1 c3", then: inTurn(off("c1"), (*world).loseStore), problems: "Unreachable c1"},
		{name: "it is wiped, and a worker remains", from: "c1 w1", then: wipe("c1"), problems: "ControlPlaneLost"},
		{name: "it is wiped, and the worker is down", from: "c1 w1", then: inTurn(wipe("c1"), off("w1")), problems: "ClusterMayExist w1, ?Unreachable w1"},
		{name: "two of three are wiped", from: "c1 c2 c3", then: inTurn(wipe("c1"), wipe("c2")), problems: "APIUnreachable"},
		{name: "all are wiped", from: "c1 w1", then: inTurn(wipe("c1"), wipe("w1")), steps: and(create, joins("w1"))},
		{
			name: "a second host began too", from: "c1", to: "c1 c2 c3", problems: "InitializedTwice c2",
			then: func(w *world) {
				stray := *w.box("c1").Record
				stray.Node, stray.Stage = "c2", facts.Initializing
				w.box("c2").Record = &stray
			},
		},
	})
}

func TestIdentify(t *testing.T) {
	w := running(t, "c1", "w1")
	id := w.storeID
	assert.Equal(t, id, planner.Identify(w.observe()))

	in := w.observe()
	in.ID, in.Cluster, in.Machines = "", nil, nil
	assert.Equal(t, id, planner.Identify(in), "from the records")
	in.Name = "other"
	assert.Empty(t, planner.Identify(in))

	w.box("c1").wipe()
	w.box("w1").off = true
	assert.Equal(t, id, planner.Identify(w.observe()), "unreachable is not empty")

	w.box("w1").off = false
	w.box("w1").wipe()
	in = w.observe()
	assert.Empty(t, planner.Identify(in), "the old keys are not used again")
	w.spec.Endpoint.LoadBalancer = "lb:6443"
	assert.Equal(t, id, planner.Identify(in), "until the load balancer is asked")
	assert.Empty(t, w.plan().ID)
}

func TestLostStore(t *testing.T) {
	lose := (*world).loseStore
	play(t, []scenario{
		{name: "nothing changes", from: "c1 c2 c3 w1", then: lose},
		{name: "a node that the file lacks", from: "c1 w1 w2", to: "c1 w1", then: lose, problems: "?UnknownNodes", says: "w2"},
		{name: "a node is down", from: "c1 w1", then: inTurn(lose, off("w1")), problems: "?Unreachable w1"},
		{
			name: "a dead member that the file lacks blocks a join", from: "c1 c2 c3", to: "c1 c2 c4", then: inTurn(lose, off("c3")),
			problems: "EtcdUnhealthy c4, ?EtcdMemberDown, ?UnknownNodes",
		},
	})
}

func TestOwnership(t *testing.T) {
	claim := func(change func(*facts.Record)) func(*world) {
		return func(w *world) {
			r := *w.box("c1").Record
			r.Node, r.Role, r.Stage = "w1", v1alpha1.RoleWorker, facts.Prepared
			change(&r)
			w.box("w1").Record = &r
		}
	}
	otherName := claim(func(r *facts.Record) { r.ClusterName, r.ClusterID = "prod", "x" })
	rename := func(w *world) { w.entry("w1").Name = "w9" }
	play(t, []scenario{
		{name: "another name", from: "c1", to: "c1 w1", then: otherName, problems: "OtherCluster w1", says: `"prod"`},
		{name: "another ID", from: "c1", to: "c1 w1", then: claim(func(r *facts.Record) { r.ClusterID = "x" }), problems: "OtherCluster w1", says: "take it out"},
		{name: "no record", to: "c1", then: func(w *world) { w.box("c1").Kubernetes = true }, problems: "OtherCluster c1"},
		{name: "the store has another cluster", from: "c1", then: func(w *world) { w.storeID = "older" }, problems: "OtherCluster c1", says: "kk delete cluster lab"},
		{
			name: "replaced from another store, and not in this file", from: "c1 w1 w2", problems: "NameInUse w2", says: addressOf("w3"),
			then: func(w *world) {
				known := w.machines["w2"]
				w.box("w2").off, w.entry("w2").Address = true, addressOf("w3")
				w.converge()
				w.box("w2").off, w.machines["w2"] = false, known
				inTurn(wipe("w2"), want("c1 w1"))(w)
			},
		},
		{name: "another manager", from: "c1", then: func(w *world) { w.box("c1").Record.Manager = "in-cluster" }, problems: "OtherManager c1"},
		{name: "taken after it left the file", from: "c1 w1 w2", to: "c1 w2", then: otherName, steps: "Forget w1", problems: "?OtherCluster w1"},
		{name: "renamed", from: "c1 w1", then: rename, problems: "NodeRenamed w9", says: `"w1"`},
		{name: "reinstalled and renamed", from: "c1 w1", then: inTurn(rename, wipe("w1")), steps: and("Forget w1", joins("w9")), order: []string{"Forget w1 < Join w9"}},
		{name: "renamed before it joined", from: "c1", to: "c1 w1", then: inTurn(cut("Join w1", 0), rename), steps: and("Reset w9, Forget w1, Label c1", joins("w9"))},
		{name: "a live node's name for a new machine", from: "c1 w1", then: func(w *world) { w.entry("w1").Address = addressOf("w2") }, problems: "NameInUse w1"},
		{name: "busy", from: "c1", then: func(w *world) { w.box("c1").Busy = "a join" }, problems: "?Busy c1"},
		{
			name: "no way in", from: "c1 w1 w2", problems: "HostKeyChanged w1, LoginRefused w2", says: "--accept-host-key w1",
			see: func(in *planner.Input) {
				in.Hosts["w1"], in.Hosts["w2"] = &facts.Host{Unreachable: "key", KeyChanged: true}, &facts.Host{Unreachable: "sudo", Refused: true}
			},
		},
	})
}

func TestDelete(t *testing.T) {
	elsewhere := func(w *world) { w.entry("c1").Address = addressOf("c2") }
	play(t, []scenario{
		{
			name: "all at once, with a host that has left the file", from: "c1 w1 w2", to: "c1 w1", delete: true,
			steps: each("Reset Forget", "c1 w1 w2"), order: []string{"Reset w1 < Forget w1"}, apart: []string{"Reset c1 | Reset w1"},
			says: "an earlier apply listed it at " + addressOf("w2"),
		},
		{name: "with the store lost", from: "c1 w1", delete: true, then: (*world).loseStore, steps: each("Reset Forget", "c1 w1")},
		{name: "unreachable", from: "c1 w1", delete: true, then: off("w1"), problems: "Unreachable w1", says: "--skip-unreachable"},
		{
			name: "unreachable and skipped", from: "c1 w1", delete: true, then: off("c1"), see: func(in *planner.Input) { in.SkipUnreachable = true },
			steps: "Reset w1, Forget w1, Forget c1", problems: "?NotReset c1",
		},
		{
			name: "a host of another cluster", from: "c1 w1", delete: true, then: func(w *world) { w.box("w1").Record.ClusterID = "x" },
			steps: "Reset c1, Forget c1, Forget w1", problems: "?OtherCluster w1",
		},
		{
			name: "two clusters of one name", from: "c1 w1", delete: true, problems: "AmbiguousCluster, ?OtherCluster w1",
			then: inTurn((*world).loseStore, func(w *world) { w.box("w1").Record.ClusterID = "x" }),
		},
		{name: "a file with another address", from: "c1", delete: true, then: elsewhere, problems: "AddressChanged c1", says: addressOf("c1")},
		{
			name: "another address, and skipped", from: "c1", delete: true, then: elsewhere, see: func(in *planner.Input) { in.SkipUnreachable = true },
			steps: "Forget c1", problems: "?NotReset c1",
		},
		{
			name: "made anew from another store", from: "c1 w1", delete: true, then: func(w *world) { w.storeID = "older" },
			steps: each("Forget", "c1 w1"), problems: each("?OtherCluster", "c1 w1"),
		},
		{name: "its initialisation was cut off", to: "c1 w1", delete: true, then: cut("Initialize c1", 3), steps: each("Reset Forget", "c1 w1")},
		{
			name: "only prepared, with the store lost", to: "c1 w1", delete: true,
			then: inTurn(cut("Initialize c1", 0), (*world).loseStore), steps: each("Reset Forget", "c1 w1"),
		},
		{
			name: "refused before it was made", to: "c1", delete: true,
			then: func(w *world) { w.box("c1").Kubernetes = true }, problems: "?OtherCluster c1",
		},
		{name: "nothing there", to: "c1", delete: true},
		{
			name: "cut off, and created again", from: "c1 w1", steps: and("Reset w1", create, joins("w1")),
			then: inTurn(wipe("c1"), func(w *world) { w.box("w1").Record.Stage = facts.Resetting }),
		},
	})
}

func TestWorkGrowsLinearly(t *testing.T) {
	cost := func(workers int) (allocations float64, edges int) {
		hosts := []string{"c1", "c2", "c3"}
		for i := range 2 * workers {
			hosts = append(hosts, fmt.Sprint("w", i))
		}
		w := newWorld(t, hosts[:3+workers]...)
		created := w.observe()
		for _, s := range planner.Make(created).Steps {
			edges += len(s.After)
		}
		// The model checks each step against every host, which would take long.
		w.want("c1", "c2", "c3", "w0")
		w.converge()
		for _, name := range hosts[4 : 3+workers] {
			w.want(name)
			b, record := w.box(name), *w.box("w0").Record
			record.Node, b.Record = name, &record
			w.register(w.cluster(), b)
			w.machines[name] = &v1alpha1.KKMachine{Spec: v1alpha1.KKMachineSpec{Host: w.spec.Hosts[0]}}
		}
		w.want(append(hosts[:3], hosts[3+workers:]...)...)
		replaced := w.observe()
		require.Len(t, planner.Make(replaced).Steps, 6*workers)
		return testing.AllocsPerRun(1, func() { planner.Make(replaced) }), edges
	}
	small, fewEdges := cost(100)
	large, manyEdges := cost(1000)
	assert.Less(t, large, 11*small)
	assert.Less(t, manyEdges, 11*fewEdges)
}
