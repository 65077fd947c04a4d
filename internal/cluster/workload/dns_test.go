package workload

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

func TestResolve(t *testing.T) {
	const name = "kubernetes.default.svc.example."
	ask := func(wanted string, code dnsmessage.RCode, records ...dnsmessage.ResourceBody) (dnsmessage.Type, error) {
		reply := dnsmessage.Message{Header: dnsmessage.Header{Response: true, RCode: code}}
		for _, record := range records {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(name)}, Body: record})
		}
		packed, err := reply.Pack()
		require.NoError(t, err)
		var sent bytes.Buffer
		err = resolve(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...)), &sent}, name, netip.MustParseAddr(wanted))
		var query dnsmessage.Message
		require.NoError(t, query.Unpack(sent.Bytes()[2:]))
		assert.Equal(t, name, query.Questions[0].Name.String())
		return query.Questions[0].Type, err
	}
	kind, err := ask("10.96.0.1", dnsmessage.RCodeSuccess, &dnsmessage.AResource{A: [4]byte{10, 96, 0, 1}})
	assert.NoError(t, err)
	assert.Equal(t, dnsmessage.TypeA, kind)
	kind, err = ask("fd00::1", dnsmessage.RCodeSuccess, &dnsmessage.AAAAResource{AAAA: netip.MustParseAddr("fd00::1").As16()})
	assert.NoError(t, err)
	assert.Equal(t, dnsmessage.TypeAAAA, kind)
	_, err = ask("10.96.0.1", dnsmessage.RCodeSuccess, &dnsmessage.AResource{A: [4]byte{192, 0, 2, 1}})
	assert.EqualError(t, err, name+" resolves to [192.0.2.1], not to 10.96.0.1")
	_, err = ask("10.96.0.1", dnsmessage.RCodeServerFailure)
	assert.EqualError(t, err, name+" does not resolve (ServerFailure)")
}
