package workload

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// dnsService is the name of the Service that kubeadm makes for CoreDNS.
const dnsService = "kube-dns"

type dnsEndpoint struct {
	pod  string
	port int32
}

// AwaitDNS waits until a ready endpoint of the DNS Service resolves the API's own Service to its address.
func (c *Client) AwaitDNS(ctx context.Context, domain string) error {
	name := "kubernetes.default.svc." + strings.TrimSuffix(domain, ".") + "."
	err := poll(ctx, waitTimeout, func(ctx context.Context) error {
		endpoints, err := c.dnsEndpoints(ctx)
		if err != nil {
			return err
		}
		service, err := c.api.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
		if err != nil {
			return err
		}
		wanted, err := netip.ParseAddr(service.Spec.ClusterIP)
		if err != nil {
			return fmt.Errorf("the address of the Service default/kubernetes: %w", err)
		}
		// An endpoint on a dead node stays ready for a while.
		_, err = race(ctx, endpoints, headStart, func(ctx context.Context, at dnsEndpoint) (struct{}, error) {
			if err := c.resolveAt(ctx, at, name, wanted); err != nil {
				return struct{}{}, fmt.Errorf("pod %s: %w", at.pod, err)
			}
			return struct{}{}, nil
		})
		return err
	})
	if err != nil {
		// CoreDNS needs the pod network and kube-proxy, so any of the system's pods may be the cause.
		return fmt.Errorf("waiting for DNS: %w%s", err, c.diagnose(ctx, err, func(*corev1.Pod) bool { return true }))
	}
	return nil
}

func (c *Client) dnsEndpoints(ctx context.Context) ([]dnsEndpoint, error) {
	all, err := c.api.DiscoveryV1().EndpointSlices(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + dnsService})
	if err != nil {
		return nil, err
	}
	var endpoints []dnsEndpoint
	for _, slice := range all.Items {
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") != "dns-tcp" || port.Port == nil {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) && endpoint.TargetRef != nil {
					endpoints = append(endpoints, dnsEndpoint{endpoint.TargetRef.Name, *port.Port})
				}
			}
		}
	}
	if len(endpoints) == 0 {
		return nil, errors.New("the Service kube-system/" + dnsService + " has no ready endpoint")
	}
	return endpoints, nil
}

func (c *Client) resolveAt(ctx context.Context, at dnsEndpoint, name string, wanted netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := c.forward(ctx, at.pod, at.port)
	if err == nil {
		err = resolve(conn, name, wanted)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer in time for %s", name)
	}
	return err
}

// resolve asks one question over TCP. Go's resolver would also consult this machine's hosts file.
func resolve(conn io.ReadWriter, name string, wanted netip.Addr) error {
	question := dnsmessage.Question{Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	if wanted.Is6() {
		question.Type = dnsmessage.TypeAAAA
	}
	var err error
	if question.Name, err = dnsmessage.NewName(name); err != nil {
		return err
	}
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	if err != nil {
		return err
	}
	if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)); err != nil {
		return err
	}
	var length uint16
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return fmt.Errorf("no answer: %w", err)
	}
	packed := make([]byte, length)
	if _, err := io.ReadFull(conn, packed); err != nil {
		return fmt.Errorf("no answer: %w", err)
	}
	var reply dnsmessage.Message
	if err := reply.Unpack(packed); err != nil {
		return err
	}
	var got []netip.Addr
	for _, answer := range reply.Answers {
		switch record := answer.Body.(type) {
		case *dnsmessage.AResource:
			got = append(got, netip.AddrFrom4(record.A))
		case *dnsmessage.AAAAResource:
			got = append(got, netip.AddrFrom16(record.AAAA))
		}
	}
	switch {
	case slices.Contains(got, wanted):
		return nil
	case len(got) > 0:
		return fmt.Errorf("%s resolves to %v, not to %s", name, got, wanted)
	}
	return fmt.Errorf("%s does not resolve (%s)", name, strings.TrimPrefix(reply.RCode.String(), "RCode"))
}
