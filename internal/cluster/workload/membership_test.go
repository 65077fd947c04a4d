package workload

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kk.dev/kk/internal/cluster/facts"
)

// membersOf spells a member as v (a healthy voter), s (a sick one), d (a dead one), l (a learner) or u (one that has not started).
func membersOf(spelled string) []member {
	var members []member
	for i, kind := range spelled {
		members = append(members, member{
			Member: facts.Member{
				Name: fmt.Sprint("n", i+1), Address: fmt.Sprint("192.0.2.", i+1),
				Learner: kind == 'l' || kind == 'u', Healthy: kind == 'v' || kind == 'l',
			},
			gone: kind == 'd' || kind == 'u', trouble: "is ill",
		})
	}
	return members
}

func TestQuorum(t *testing.T) {
	for staying, has := range map[string]bool{
		"": false, "l": false, "v": true, "vu": true, "vv": true, "vd": false, "vdl": false,
		"vvd": true, "vsd": false, "vvvd": true, "vvdd": false,
	} {
		assert.Equal(t, has, quorum(membersOf(staying)) == nil, staying)
	}
	assert.EqualError(t, quorum(membersOf("vd")),
		"etcd lacks a quorum, with 1 of 2 voting members healthy and 2 needed: n2 (192.0.2.2) is ill; repair or remove those first")
}

func TestSettled(t *testing.T) {
	for members, trouble := range map[string]string{
		"v":    "no member has that address",
		"vl":   "n2 (192.0.2.2) is still a learner",
		"vdv":  "n2 (192.0.2.2) is ill",
		"vvs":  "n3 (192.0.2.3) is ill",
		"vvu":  "n3 (192.0.2.3) is ill",
		"vvdd": "lacks a quorum",
	} {
		assert.ErrorContains(t, settled(membersOf(members), "192.0.2.2"), trouble, members)
	}
	assert.NoError(t, settled(membersOf("vv"), "192.0.2.2"))
	assert.NoError(t, settled(membersOf("vvd"), "192.0.2.2"))
}

func TestJudge(t *testing.T) {
	from := func(node string, id uint64, err error) answer {
		a := answer{pod: "etcd-" + node, node: node, err: err}
		a.status.Header.Member, a.status.Leader = id, 1
		return a
	}
	witness := from("well", 1, nil)
	for i, name := range []string{"well", "sick", "dead", "podless", "", "displaced"} {
		witness.members = append(witness.members, facts.Member{ID: uint64(i + 1), Name: name})
	}
	s := survey{received: []answer{witness, from("sick", 2, errors.New("it knows no leader")), from("displaced", 99, nil)}}
	var got []string
	for _, m := range s.judge(witness, map[uint64]bool{2: true, 4: true, 6: true}) {
		got = append(got, fmt.Sprintf("%s healthy=%t leader=%t pod=%s %s", m.Name, m.Healthy, m.leader, m.pod, m.trouble))
	}
	assert.Equal(t, []string{
		"well healthy=true leader=true pod=etcd-well ",
		"sick healthy=false leader=false pod= is not healthy: it knows no leader",
		"dead healthy=false leader=false pod= is out of touch with the others",
		"podless healthy=true leader=false pod= ",
		" healthy=false leader=false pod= has not started",
		"displaced healthy=false leader=false pod= is not the member that runs in pod etcd-displaced",
	}, got)
}
