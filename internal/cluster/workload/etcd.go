package workload

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"kk.dev/kk/internal/cluster/facts"
)

const etcdPort = 2379

// etcdConn talks to one member's JSON gateway. etcd's gRPC client would hide a dead member behind its retries.
type etcdConn struct {
	conn    *tls.Conn
	answers *bufio.Reader
}

// withEtcd lends use a connection to the member in a pod, for a bounded time.
func (c *Client) withEtcd(ctx context.Context, pod string, use func(etcdConn) error) error {
	credentials, err := c.keys.EtcdClient()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	forwarded, err := c.forward(ctx, pod, etcdPort)
	if err == nil {
		conn := tls.Client(forwarded, credentials)
		err = use(etcdConn{conn, bufio.NewReader(conn)})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("pod %s did not answer in time", pod)
	}
	return fmt.Errorf("pod %s: %w", pod, err)
}

func (e etcdConn) exchange(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, "https://localhost"+path, bytes.NewBufferString(body))
	if err != nil {
		return nil, err
	}
	if err := request.Write(e.conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(e.answers, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 16<<20))
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	var failure struct{ Message string }
	if json.Unmarshal(answer, &failure) != nil || failure.Message == "" {
		return nil, fmt.Errorf("%s: HTTP status %d", path, response.StatusCode)
	}
	return nil, errors.New(oneLine(failure.Message))
}

func call[Answer any](e etcdConn, path, body string) (Answer, error) {
	var answer Answer
	text, err := e.exchange(http.MethodPost, path, body)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

type etcdStatus struct {
	Header struct {
		Member uint64 `json:"member_id,string"`
	} `json:"header"`
	Leader  uint64 `json:"leader,string"`
	Learner bool   `json:"isLearner"`
}

// health succeeds if the member follows a leader and, unless it is a learner, can read through the quorum.
func (e etcdConn) health() (etcdStatus, error) {
	status, err := call[etcdStatus](e, "/v3/maintenance/status", "{}")
	switch {
	case err != nil:
	case status.Leader == 0:
		err = errors.New("it knows no leader")
	case !status.Learner:
		// Any key will do. This is "health" in base64.
		_, err = e.exchange(http.MethodPost, "/v3/kv/range", `{"key": "aGVhbHRo", "count_only": true}`)
	}
	return status, err
}

// members is up to date if health has just succeeded. A learner cannot answer.
func (e etcdConn) members() ([]facts.Member, error) {
	answer, err := call[struct {
		Members []struct {
			ID       uint64   `json:"ID,string"`
			Name     string   `json:"name"`
			PeerURLs []string `json:"peerURLs"`
			Learner  bool     `json:"isLearner"`
		} `json:"members"`
	}](e, "/v3/cluster/member/list", "{}")
	var members []facts.Member
	for _, listed := range answer.Members {
		member := facts.Member{ID: listed.ID, Name: listed.Name, Learner: listed.Learner}
		if len(listed.PeerURLs) > 0 {
			if peer, err := url.Parse(listed.PeerURLs[0]); err == nil {
				member.Address = peer.Hostname()
			}
		}
		members = append(members, member)
	}
	return members, err
}

// peers tells which members this one is in touch with. Only its metrics say so.
func (e etcdConn) peers() (map[uint64]bool, error) {
	metrics, err := e.exchange(http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	peers := map[uint64]bool{}
	for _, match := range regexp.MustCompile(`etcd_network_active_peers\{[^}]*Remote="(\w+)"[^}]*\} [1-9]`).FindAllSubmatch(metrics, -1) {
		if id, err := strconv.ParseUint(string(match[1]), 16, 64); err == nil {
			peers[id] = true
		}
	}
	return peers, nil
}

// handOver is for the leader only.
func (e etcdConn) handOver(to uint64) error {
	_, err := e.exchange(http.MethodPost, "/v3/maintenance/transfer-leadership", fmt.Sprintf(`{"targetID": "%d"}`, to))
	return err
}

func (e etcdConn) remove(id uint64) error {
	_, err := e.exchange(http.MethodPost, "/v3/cluster/member/remove", fmt.Sprintf(`{"ID": "%d"}`, id))
	return err
}
