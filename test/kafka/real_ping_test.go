//go:build clusters

package kafka

import (
	"context"
	"net"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	_ "github.com/sluice/sluice/drivers/kafka/kerberos"
)

// An outage stands between a client and a broker that other tests share, and makes the broker seem dead or frozen.
type outage struct{ dead, frozen atomic.Bool }

func (o *outage) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if o.dead.Load() {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return outageConn{conn, o}, nil
}

type outageConn struct {
	net.Conn
	*outage
}

func (c outageConn) Write(p []byte) (int, error) {
	if c.frozen.Load() {
		return len(p), nil
	}
	if c.dead.Load() {
		c.Close()
	}
	return c.Conn.Write(p)
}

func TestPingFollowsARealBrokerThatIsDeadOrFrozen(t *testing.T) {
	var o outage
	client := openWith(t, kafka.Config{Seeds: realBroker(t).Seeds(), Dial: o.dial})
	ping := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return client.Ping(ctx)
	}
	require.NoError(t, ping(time.Minute))
	for _, fault := range []*atomic.Bool{&o.dead, &o.frozen} {
		fault.Store(true)
		for range 2 {
			require.ErrorContains(t, ping(300*time.Millisecond), "does not answer")
		}
		fault.Store(false)
		eventually(t, "Ping succeeds again", func() bool { return ping(time.Second) == nil })
	}
}

func TestAURLLogsInToARealBrokerAndItsSuccessorFencesIt(t *testing.T) {
	b := realBroker(t)
	_, topic := realTopic(t, 1, nil)
	rest := b.ListenerSeeds("SASLTLS")[0] + "?transactional-id=" + newName() + "&tls-ca=" + url.QueryEscape(b.certificate.CertFile)
	write := func(c *sluice.Client) error {
		return c.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte("v")}).Err
	}
	var clients []*sluice.Client
	for _, text := range []string{
		"kafka://" + url.UserPassword(user, password).String() + "@" + rest + "&auth=plain&lazy=true",
		"kafka://" + user + "@" + rest + "&auth=kerberos&kerberos-config=" + url.QueryEscape(b.kdc.ConfigFile()) + "&kerberos-keytab=" + url.QueryEscape(b.kdc.Keytab(user)),
	} {
		client, err := sluice.OpenURL(t.Context(), text)
		require.NoError(t, err)
		defer client.Close(t.Context())
		require.NoError(t, write(client))
		require.NoError(t, client.Ping(t.Context()))
		clients = append(clients, client)
	}
	require.ErrorIs(t, write(clients[0]), sluice.ErrFenced)
	require.ErrorIs(t, clients[0].Ping(t.Context()), sluice.ErrFenced)

	consumer, err := kgo.NewClient(kgo.SeedBrokers(b.Seeds()...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	require.NoError(t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for read := 0; read < len(clients); {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "each client's first write is committed")
		read += fetches.NumRecords()
	}
}
