package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// LeaveEtcd removes a member, unless those that stay would lack a quorum. One that is already gone is no error.
func (c *Client) LeaveEtcd(ctx context.Context, memberID uint64) error {
	// etcd refuses a change until its members have been in touch for some seconds, so each try looks afresh.
	acted := false
	err := poll(ctx, changeTimeout, func(ctx context.Context) error {
		members, err := c.surveyEtcd(ctx)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(members, func(m member) bool { return m.ID == memberID })
		if at < 0 {
			return nil
		}
		leaving := members[at]
		staying := slices.Delete(members, at, at+1)
		if err := quorum(staying); err != nil {
			err = fmt.Errorf("without %s, %w", leaving, err)
			if acted {
				// The election that kk caused may be what it sees.
				return err
			}
			return permanent{err}
		}
		acted = true
		return c.removeMember(ctx, leaving, staying)
	})
	if err != nil {
		return fmt.Errorf("removing member %x from etcd: %w", memberID, err)
	}
	return nil
}

func (c *Client) removeMember(ctx context.Context, leaving member, staying []member) error {
	at := slices.IndexFunc(staying, func(m member) bool { return m.pod != "" && !m.Learner })
	if at < 0 {
		return errors.New("no other member has a pod in the API")
	}
	other := staying[at]
	// An API server uses only the member on its own host, and fails with it.
	c.router.leave(ctx, leaving.Address)
	if leaving.leader && leaving.pod != "" {
		if err := c.withEtcd(ctx, leaving.pod, func(e etcdConn) error { return e.handOver(other.ID) }); err != nil {
			return fmt.Errorf("handing the leadership to %s: %w", other, err)
		}
	}
	return c.withEtcd(ctx, other.pod, func(e etcdConn) error { return e.remove(leaving.ID) })
}

// quorum fails unless most of the voters among members are healthy.
func quorum(members []member) error {
	var voters int
	var troubles []string
	for _, m := range members {
		if m.Learner {
			continue
		}
		voters++
		if !m.Healthy {
			troubles = append(troubles, fmt.Sprint(m, " ", m.trouble))
		}
	}
	if voters == 0 {
		return errors.New("etcd has no voting member: add another control plane first")
	}
	if healthy, needed := voters-len(troubles), voters/2+1; healthy < needed {
		return fmt.Errorf("etcd lacks a quorum, with %d of %d voting members healthy and %d needed: %s; repair or remove those first",
			healthy, voters, needed, list(troubles))
	}
	return nil
}

// AwaitEtcd waits until the member at an address votes, and etcd is fit for its next change of members.
func (c *Client) AwaitEtcd(ctx context.Context, address string) error {
	err := poll(ctx, waitTimeout, func(ctx context.Context) error {
		members, err := c.surveyEtcd(ctx)
		if err != nil {
			return err
		}
		return settled(members, address)
	})
	if err != nil {
		return fmt.Errorf("waiting for etcd at %s: %w%s", address, err, c.diagnose(ctx, err, isEtcd))
	}
	return nil
}

// settled passes over another member that is dead, while there is a quorum: waiting would not bring it back.
func settled(members []member, address string) error {
	var troubles []string
	if !slices.ContainsFunc(members, func(m member) bool { return m.Address == address }) {
		troubles = append(troubles, "no member has that address")
	}
	for _, m := range members {
		switch {
		case !m.Healthy && (m.Address == address || m.Learner || !m.gone):
			troubles = append(troubles, fmt.Sprint(m, " ", m.trouble))
		case m.Learner:
			troubles = append(troubles, fmt.Sprint(m, " is still a learner"))
		}
	}
	if len(troubles) > 0 {
		return errors.New(list(troubles))
	}
	return quorum(members)
}
