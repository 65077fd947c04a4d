package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kk.dev/kk/internal/cluster/facts"
)

// straggle is how long the other members get, once one has answered, before that one is asked whether they are dead.
const straggle = 300 * time.Millisecond

// member is a member of etcd as a survey found it.
type member struct {
	facts.Member
	// pod is set if the member itself answered that it is healthy.
	pod    string
	leader bool
	// gone is true if the others have lost touch with it, or never had any.
	gone bool
	// trouble says why it is not healthy.
	trouble string
}

// answer is what came of asking one pod. Only a healthy voter gives members.
type answer struct {
	pod, node string
	status    etcdStatus
	members   []facts.Member
	err       error
}

// survey gathers the answers of etcd's pods, which are all asked at once.
type survey struct {
	answers  chan answer
	received []answer
	// awaited holds the nodes that have a pod which is yet to answer. kubeadm names a member after its node.
	awaited map[string]bool
}

// surveyEtcd lists etcd's members with their health. It waits long only for a member that is alive and slow.
func (c *Client) surveyEtcd(ctx context.Context) ([]member, error) {
	pods, err := c.api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "component=etcd,tier=control-plane"})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &survey{answers: make(chan answer, len(pods.Items)), awaited: map[string]bool{}}
	for _, pod := range pods.Items {
		if !s.awaited[pod.Spec.NodeName] {
			s.awaited[pod.Spec.NodeName] = true
			go func() { s.answers <- c.askEtcd(ctx, &pod) }()
		}
	}
	witness, err := s.witness()
	if err != nil {
		return nil, err
	}
	s.await(witness.members, func(facts.Member) bool { return true }, time.After(straggle))
	members := s.judge(witness, nil)
	if !slices.ContainsFunc(members, func(m member) bool { return !m.Healthy }) {
		return members, nil
	}
	var peers map[uint64]bool
	if err := c.withEtcd(ctx, witness.pod, func(e etcdConn) (err error) { peers, err = e.peers(); return err }); err != nil {
		return nil, err
	}
	s.await(witness.members, func(m facts.Member) bool { return peers[m.ID] }, nil)
	return s.judge(witness, peers), nil
}

func (c *Client) askEtcd(ctx context.Context, pod *corev1.Pod) answer {
	a := answer{pod: pod.Name, node: pod.Spec.NodeName}
	a.err = c.withEtcd(ctx, pod.Name, func(e etcdConn) (err error) {
		if a.status, err = e.health(); err == nil && !a.status.Learner {
			a.members, err = e.members()
		}
		return err
	})
	return a
}

func (s *survey) receive(a answer) {
	s.received = append(s.received, a)
	delete(s.awaited, a.node)
}

// witness waits for the first healthy voter.
func (s *survey) witness() (answer, error) {
	if len(s.awaited) == 0 {
		return answer{}, errors.New("the API shows no pod of etcd in kube-system")
	}
	var reasons []string
	for len(s.awaited) > 0 {
		a := <-s.answers
		s.receive(a)
		if a.err != nil {
			reasons = append(reasons, a.err.Error())
		} else if len(a.members) > 0 {
			return a, nil
		}
	}
	slices.Sort(reasons)
	return answer{}, fmt.Errorf("no voting member of etcd answers: %s", list(reasons))
}

// await takes answers until the wanted members' pods have given theirs, or until stop.
func (s *survey) await(members []facts.Member, wanted func(facts.Member) bool, stop <-chan time.Time) {
	for slices.ContainsFunc(members, func(m facts.Member) bool { return s.awaited[m.Name] && wanted(m) }) {
		select {
		case a := <-s.answers:
			s.receive(a)
		case <-stop:
			return
		}
	}
}

// judge rates the witness's list of members. peers are those that the witness is in touch with.
func (s *survey) judge(witness answer, peers map[uint64]bool) []member {
	var members []member
	for _, listed := range witness.members {
		m := member{Member: listed, leader: listed.ID == witness.status.Leader}
		healthy := slices.IndexFunc(s.received, func(a answer) bool { return a.err == nil && a.status.Header.Member == m.ID })
		own := slices.IndexFunc(s.received, func(a answer) bool { return a.node == m.Name })
		switch {
		case healthy >= 0:
			m.Healthy, m.pod = true, s.received[healthy].pod
		case m.Name == "":
			m.gone, m.trouble = !peers[m.ID], "has not started"
		case !peers[m.ID]:
			m.gone, m.trouble = true, "is out of touch with the others"
		case own < 0:
			// The kubelet shows a static pod in the API some time after it has started it.
			m.Healthy = true
		case s.received[own].err != nil:
			m.trouble = "is not healthy: " + s.received[own].err.Error()
		default:
			m.trouble = "is not the member that runs in pod " + s.received[own].pod
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.ID, b.ID)) })
	return members
}
