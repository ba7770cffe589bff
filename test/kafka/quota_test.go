//go:build clusters

package kafka

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

const (
	quotaBytesPerSecond = 10 << 10
	shortTimeout        = 2 * time.Second
)

// limitedClientID returns a new client id, which has the quota.
func limitedClientID(t *testing.T) string { return limitedClientIDOn(t, realBroker(t).Seeds()) }

func limitedClientIDOn(t *testing.T, seeds []string) string {
	id, admin := newName(), adminOf(t, seeds)
	altered, err := admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &id}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: quotaBytesPerSecond}},
	}})
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	eventually(t, "the broker has the quota", func() bool {
		quotas, err := admin.DescribeClientQuotas(t.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &id}})
		return err == nil && len(quotas) == 1
	})
	return id
}

// requireThrottlesObeyed checks a client's traffic to one broker, and returns the penalties.
func requireThrottlesObeyed(t *testing.T, proxy *kafkatest.Proxy, records int) (penalties []time.Duration) {
	const crossing = 250 * time.Millisecond // a request may be on its way out as the answer comes in
	all, sent := proxy.Exchanges(), 0
	for _, produce := range proxy.Exchanges(kmsg.Produce) {
		for _, batch := range produce.Batches(t) {
			sent += int(batch.NumRecords)
		}
		if produce.Throttle() == 0 {
			continue
		}
		penalties = append(penalties, produce.Throttle())
		for _, other := range all {
			during := other.Sent.After(produce.Answered.Add(crossing)) && other.Sent.Before(produce.Answering.Add(produce.Throttle()))
			require.False(t, during, "%T sent %v into a throttle of %v", other.Request, other.Sent.Sub(produce.Answered), produce.Throttle())
		}
	}
	t.Logf("%d records in %d requests, penalties %v", sent, len(proxy.Exchanges(kmsg.Produce)), penalties)
	require.Equal(t, records, sent, "no record is sent again")
	require.Equal(t, 2, proxy.Dials(), "one connection for lookups and one for records")
	return penalties
}

func TestARealQuotaCausesNoTimeoutReconnectOrResend(t *testing.T) {
	t.Parallel()
	broker, topic := realTopic(t, 8, nil)
	proxy := realProxy(t, 30*time.Millisecond)
	client := openWith(t, kafka.Config{Seeds: broker.Seeds(), ClientID: limitedClientID(t), Dial: proxy.Dial},
		sluice.WithRequestTimeout(shortTimeout), sluice.WithLocationMaxAge(time.Second))

	// A burst worth five seconds comes amid a trickle, so that requests are in flight behind it.
	records := 0
	send := func(size int) {
		records++
		require.NoError(t, client.Send(t.Context(), &sluice.Record{Table: topic, Key: keyOf(records), Value: make([]byte, size)}, nil))
	}
	for tick := range 1000 {
		if send(20); tick%400 == 100 {
			send(5 * quotaBytesPerSecond)
		}
		time.Sleep(10 * time.Millisecond)
	}
	require.NoError(t, client.Flush(t.Context()))

	penalties := requireThrottlesObeyed(t, proxy, records)
	require.NotEmpty(t, penalties)
	require.Greater(t, slices.Max(penalties), shortTimeout)
	slowest := slices.MaxFunc(proxy.Exchanges(kmsg.Produce), func(a, b kafkatest.Exchange) int {
		return int(a.Answered.Sub(a.Sent) - b.Answered.Sub(b.Sent))
	})
	t.Logf("the slowest answer took %v", slowest.Answered.Sub(slowest.Sent))
	stats := client.Stats()
	require.Zero(t, stats.Timeouts)
	require.EqualValues(t, records, stats.Applied)
	require.Greater(t, stats.Throttled, shortTimeout)
	require.Len(t, consume(t, broker.Seeds(), topic), records)
}

func TestRotatingTokensKeepTheirConnectionsThroughAThrottleThatOutlastsTheSession(t *testing.T) {
	t.Parallel()
	_, topic := realTopic(t, 1, nil)
	b, proxy := realBroker(t), realProxy(t, 0)
	shortLived := oauth.Oauth(func(context.Context) (oauth.Auth, error) { return oauth.Auth{Token: token(sessionLifetime)}, nil })
	client := openWith(t, kafka.Config{Seeds: b.ListenerSeeds("SASL"), ClientID: limitedClientID(t), SASL: shortLived, Dial: proxy.Dial},
		sluice.WithRequestTimeout(shortTimeout), sluice.WithLocationMaxAge(time.Second))

	records := 0
	put := func(size int) {
		result := client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: make([]byte, size)})
		requireApplied(t, result)
		require.EqualValues(t, records, result.Offset)
		records++
	}
	trickle := func() {
		for range 100 { // for longer than a session
			put(10)
			time.Sleep(sessionLifetime / 100)
		}
	}
	trickle()
	put(8 * quotaBytesPerSecond)
	trickle()

	penalties := requireThrottlesObeyed(t, proxy, records)
	require.NotEmpty(t, penalties)
	require.Greater(t, slices.Max(penalties), sessionLifetime)
	logins := map[int]int{}
	for _, handshake := range proxy.Exchanges(kmsg.SASLHandshake) {
		logins[handshake.Conn]++
	}
	t.Logf("logins by connection: %v", logins)
	require.GreaterOrEqual(t, min(logins[1], logins[2]), 3)
}
