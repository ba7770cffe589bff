package kafka

import (
	"context"
	"errors"
	"math"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestOpenNamesABadOptionOfTheDriver(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		for want, config := range map[string]kafka.Config{
			"Config.ClientID has 256 bytes":         {ClientID: strings.Repeat("x", 256)},
			"Config.Compression is 5":               {Compression: 5},
			"Config.Acks is 2":                      {Acks: 2},
			"Config.MaxRequestBytes is -1":          {MaxRequestBytes: -1},
			"is 1023, outside 1024 to 104857600":    {MaxRequestBytes: 1023},
			"Config.MaxRequestBytes is 104857601":   {MaxRequestBytes: 100<<20 + 1},
			"Config.CreateTopics.Partitions is -1":  {CreateTopics: &kafka.TopicConfig{Partitions: -1}},
			"Config.CreateTopics.Replicas is 32768": {CreateTopics: &kafka.TopicConfig{Replicas: math.MaxInt16 + 1}},
		} {
			_, err := sluice.Open(b.Context(), kafka.New(b.driverConfig(config)))
			require.ErrorContains(b, err, want)
		}
		require.Zero(b, b.proxy.Dials())
	})
}

func TestEveryRequestCarriesTheClientID(t *testing.T) {
	for id, want := range map[string]string{"": "sluice", "billing": "billing"} {
		inBubble(t, 1, func(b bubble) {
			requireApplied(b.T, b.open(kafka.Config{ClientID: id}).DoOne(b.Context(), record("v")))
			require.NotEmpty(b, b.proxy.Exchanges(kmsg.Produce))
			for _, e := range b.proxy.Exchanges() {
				require.Equal(b, want, e.ClientID)
			}
		})
	}
}

func TestTheWeakerModesNumberNothingAndKeepOneBatchInFlight(t *testing.T) {
	for acks, config := range map[int16]kafka.Config{1: {Acks: kafka.LeaderOnly}, -1: {DisableIdempotence: true}} {
		inBubble(t, 1, func(b bubble) {
			client := b.open(config, sluice.WithLinger(0))
			for i := range 100 {
				require.NoError(b, client.Send(b.Context(), record("v"), func(r sluice.Result) { require.EqualValues(b, i, r.Offset) }))
				time.Sleep(100 * time.Microsecond)
			}
			require.NoError(b, client.Flush(b.Context()))

			require.Empty(b, b.proxy.Exchanges(kmsg.InitProducerID))
			var previous time.Time
			for _, e := range b.proxy.Exchanges(kmsg.Produce) {
				batch := e.Batches(b)[0]
				require.Equal(b, acks, e.Request.(*kmsg.ProduceRequest).Acks)
				require.Equal(b, []int64{-1, -1, -1}, []int64{batch.ProducerID, int64(batch.ProducerEpoch), int64(batch.FirstSequence)})
				require.False(b, e.Sent.Before(previous))
				previous = e.Answered
			}
		})
	}
}

func TestOnlyWithoutIdempotenceDoesALostAnswerStoreABatchTwice(t *testing.T) {
	for _, disabled := range []bool{false, true} {
		s := newScene(t, setup{})
		s.client = openWith(t, kafka.Config{Seeds: s.fake.ListenAddrs(), DisableIdempotence: disabled})
		s.put("before")
		s.fake.TamperOnce(kmsg.Produce, func(client net.Conn, _ []byte) { client.Close() })
		s.put("again")
		if disabled {
			s.requireStored("before", "again", "again")
		} else {
			s.requireStored("before", "again")
		}
	}
}

func TestWithoutIdempotenceOrRetriesALostAnswerEndsUnknown(t *testing.T) {
	s := newScene(t, setup{})
	s.client = openWith(t, kafka.Config{Seeds: s.fake.ListenAddrs(), Acks: kafka.LeaderOnly}, sluice.WithMaxRetries(0))
	s.put("before")
	s.fake.TamperOnce(kmsg.Produce, func(client net.Conn, _ []byte) { client.Close() })
	require.Equal(t, sluice.Unknown, s.do("once")[0].Outcome)
	s.put("after")
	s.requireStored("before", "once", "after")
}

func TestAPartitionerChoosesUnlessItDeclinesOrTheRecordNamesItsPartition(t *testing.T) {
	inBubble(t, 5, func(b bubble) {
		fromTheEnd := func(r *sluice.Record, partitions int) (int, bool) {
			n, err := strconv.Atoi(string(r.Value))
			return partitions - n, err == nil
		}
		named := record("99")
		named.Bucket = sluice.BucketNumber(2)
		usual := b.open(kafka.Config{}).DoOne(b.Context(), record("any")).Bucket
		results := b.open(kafka.Config{Partitioner: fromTheEnd}).Do(b.Context(),
			[]*sluice.Record{record("1"), record("5"), named, record("declined"), record("0"), record("6")})

		for i, want := range []sluice.Bucket{sluice.BucketNumber(4), sluice.BucketNumber(0), named.Bucket, usual} {
			requireApplied(b.T, results[i])
			require.Equal(b, want, results[i].Bucket)
		}
		require.ErrorContains(b, results[4].Err, "chose partition 5, outside 0 to 4")
		require.ErrorContains(b, results[5].Err, "chose partition -1")
	})
}

func TestOnlyAWriteCreatesATopicAndOnlyIfAskedTo(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		write := &sluice.Record{Table: "new", Bucket: sluice.BucketNumber(2)}
		require.ErrorIs(b, b.open(kafka.Config{}).DoOne(b.Context(), write).Err, sluice.ErrNoSuchTable)
		client := b.open(kafka.Config{CreateTopics: &kafka.TopicConfig{Partitions: 3}}, sluice.WithLocationMaxAge(time.Second))
		require.Error(b, client.DoOne(b.Context(), &sluice.Record{Table: "unwritten", Op: sluice.Get, Key: []byte("k")}).Err)
		require.Empty(b, b.proxy.Exchanges(kmsg.CreateTopics))

		requireApplied(b.T, client.DoOne(b.Context(), write))
		require.NoError(b, b.fake.DeleteTopic("new"))
		time.Sleep(time.Minute)
		require.Len(b, b.proxy.Exchanges(kmsg.CreateTopics), 1, "a refresh creates nothing")
	}, kfake.AllowAutoTopicCreation())
}

func TestARefusalToCreateATopicFailsItsRecords(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		b.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1})
		start := time.Now()
		result := b.open(kafka.Config{CreateTopics: &kafka.TopicConfig{}}).DoOne(b.Context(), &sluice.Record{Table: "new"})
		require.ErrorIs(b, result.Err, kerr.PolicyViolation)
		require.Less(b, time.Since(start), time.Second)
	})
}

var withSessions = []kfake.Opt{
	kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "alice", "secret"),
	kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "2000"}),
}

func TestSessionsAreRenewedInTimeUnderLoadOnBothConnections(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		var fetched atomic.Int64
		login := scram.Sha256(func(context.Context) (scram.Auth, error) {
			fetched.Add(1)
			return scram.Auth{User: "alice", Pass: "secret"}, nil
		})
		client := b.open(kafka.Config{SASL: login}, sluice.WithLinger(0), sluice.WithLocationMaxAge(time.Second))
		for i := range 600 {
			require.NoError(b, client.Send(b.Context(), record("v"), func(r sluice.Result) { require.EqualValues(b, i, r.Offset) }))
			time.Sleep(time.Duration(i%3/2) * 30 * time.Millisecond)
		}
		require.NoError(b, client.Flush(b.Context()))

		synctest.Wait()
		require.Equal(b, 2, b.proxy.Dials())
		require.Len(b, b.proxy.Exchanges(kmsg.SASLHandshake), int(fetched.Load()))
		loggedIn := map[int]time.Time{}
		for _, e := range b.proxy.Exchanges(kmsg.SASLHandshake, kmsg.Produce, kmsg.Metadata) {
			if kmsg.Key(e.Request.Key()) == kmsg.SASLHandshake {
				require.Greater(b, e.Sent.Sub(loggedIn[e.Conn]), time.Second, "no sooner than needed")
				loggedIn[e.Conn] = e.Sent
			}
			require.Less(b, e.Sent.Sub(loggedIn[e.Conn]), 2*time.Second)
		}
	}, withSessions...)
}

func TestOpenFailsAtOnceOnALoginThatCannotWork(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		locked := errors.New("the vault is locked")
		_, err := sluice.Open(b.Context(), kafka.New(b.driverConfig(kafka.Config{
			SASL: plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{}, locked }),
		})))
		require.ErrorIs(b, err, locked)

		kafkatest.AnswerOnce(b.fake, kmsg.SASLHandshake, func(resp *kmsg.SASLHandshakeResponse) {
			resp.ErrorCode, resp.SupportedMechanisms = kerr.UnsupportedSaslMechanism.Code, []string{"GSSAPI"}
		})
		_, err = sluice.Open(b.Context(), kafka.New(b.driverConfig(kafka.Config{SASL: plain.Auth{User: "alice", Pass: "secret"}.AsMechanism()})))
		require.ErrorContains(b, err, `offers ["GSSAPI"]`)
		require.Equal(b, 2, b.proxy.Dials())
	}, withSessions...)
}

func TestABrokerThatChangesItsAddressIsFollowed(t *testing.T) {
	s := newScene(t, setup{})
	require.NoError(t, s.fake.MoveTopicPartition(topic, 0, 1))
	s.put("before")
	require.NoError(t, s.fake.RemoveNode(1))
	_, _, err := s.fake.AddNode(1, 0)
	require.NoError(t, err)
	require.NoError(t, s.fake.MoveTopicPartition(topic, 0, 1))
	s.put("after")
	s.requireStored("before", "after")
}

func TestTheSeedsLeadBackToAClusterWhoseEveryBrokerWasReplaced(t *testing.T) {
	s := newScene(t, setup{})
	const seed = "bootstrap.test:9092" // stands for a name that follows the cluster
	s.client = openWith(t, kafka.Config{Seeds: []string{seed}, Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == seed {
			addr = s.fake.ListenAddrs()[0]
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	s.put("before")
	_, _, err := s.fake.AddNode(2, 0)
	require.NoError(t, errors.Join(err, s.fake.RemoveNode(0), s.fake.RemoveNode(1)))
	s.put("after")
	s.requireStored("before", "after")
}

func TestTheDriverLinksNeitherKerberosNorAnotherClient(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../..", "../../drivers/kafka").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "franz-go/pkg/kmsg")
	require.NotContains(t, string(packages), "gokrb5")
	require.NotContains(t, string(packages), "franz-go/pkg/kgo")
}
