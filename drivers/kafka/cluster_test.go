package kafka

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lastingMutes never run out.
type lastingMutes map[string]time.Duration

func (m lastingMutes) Left(id string) time.Duration       { return m[id] }
func (m lastingMutes) Mute(id string, wait time.Duration) { m[id] = max(m[id], wait) }

func tryOpen(ctx context.Context, mutes lastingMutes, seeds ...string) (driver.Cluster, error) {
	settings := driver.Settings{RequestTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler), Mutes: mutes}
	return New(Config{Seeds: seeds}).Open(ctx, settings)
}

func open(t *testing.T, seeds ...string) (driver.Cluster, lastingMutes) {
	mutes := lastingMutes{}
	c, err := tryOpen(t.Context(), mutes, seeds...)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c, mutes
}

func locate(t *testing.T, c driver.Cluster, known driver.Table) driver.Located {
	return c.Locate(t.Context(), []driver.Query{{Table: "t", Known: known}})[0]
}

// brokerAt describes addr as a broker of a Metadata response.
func brokerAt(t *testing.T, id int32, addr string) kmsg.MetadataResponseBroker {
	host, port, _ := net.SplitHostPort(addr)
	number, err := strconv.Atoi(port)
	require.NoError(t, err)
	return kmsg.MetadataResponseBroker{NodeID: id, Host: host, Port: int32(number)}
}

func stoppedBroker(t *testing.T) string {
	fake := kafkatest.Start(t)
	defer fake.Close()
	return fake.ListenAddrs()[0]
}

func TestBadSeedsFailOpenForGoodWithoutBeingQuoted(t *testing.T) {
	for _, seeds := range [][]string{nil, {""}, {"host"}, {"host:0"}, {"host:65536"}, {"kafka://me:secret@host:9092"}} {
		_, err := tryOpen(t.Context(), lastingMutes{}, seeds...)
		require.ErrorContains(t, err, "Config.Seeds")
		require.NotContains(t, err.Error(), "secret")
		require.True(t, driver.IsPermanent(err))
	}
}

func TestOpenFailsForGoodOnAnOldClusterButNotOnAStoppedOne(t *testing.T) {
	old := kafkatest.Start(t, kfake.MaxVersions(kversion.V2_0_0()))
	_, err := tryOpen(t.Context(), lastingMutes{}, old.ListenAddrs()...)
	require.ErrorContains(t, err, "older than Kafka 2.1")
	require.True(t, driver.IsPermanent(err))

	_, err = tryOpen(t.Context(), lastingMutes{}, stoppedBroker(t))
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.False(t, driver.IsPermanent(err))
}

func TestOpenGetsPastAStoppedSeedAndASilentOne(t *testing.T) {
	silent, live := kafkatest.Start(t), kafkatest.Start(t)
	silent.TamperOnce(kmsg.ApiVersions, func(net.Conn, []byte) {})
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	c, err := tryOpen(ctx, lastingMutes{}, stoppedBroker(t), silent.ListenAddrs()[0], live.ListenAddrs()[0])
	require.NoError(t, err)
	require.NoError(t, c.Close())
}

func TestOneLookupAnswersManyTopicsEachOnItsOwn(t *testing.T) {
	fake := kafkatest.Start(t, kfake.NumBrokers(3), kfake.SeedTopics(5, "t", "secret"), kfake.AllowAutoTopicCreation())
	c, _ := open(t, fake.ListenAddrs()[0])
	fake.Watch(kmsg.Metadata)
	fake.Fault(kfake.Fault{Topic: "secret", Err: kerr.TopicAuthorizationFailed})

	got := c.Locate(t.Context(), []driver.Query{
		{Table: "t"}, {Table: "missing", Writing: true}, {Table: strings.Repeat("x", 40_000)}, {Table: "secret"}, {Table: "t"},
	})
	require.Len(t, slices.DeleteFunc(fake.Requests(kmsg.Metadata), func(seen kafkatest.Seen) bool {
		return len(seen.Request.(*kmsg.MetadataRequest).Topics) == 0 // a greeting
	}), 1)
	require.Len(t, got[0].Locations, 5)
	for n, location := range got[0].Locations {
		leader := fake.LeaderFor("t", int32(n))
		require.Equal(t, driver.Node{ID: strconv.Itoa(int(leader)), Addr: fake.ListenAddrs()[leader], Cluster: "kfake"}, location.Node)
		require.Equal(t, messages.BucketNumber(n), location.Bucket)
	}
	require.ErrorIs(t, got[1].Err, messages.ErrNoSuchTable)
	require.ErrorContains(t, got[2].Err, "1 to 249")
	require.ErrorIs(t, got[3].Err, kerr.TopicAuthorizationFailed)
	require.True(t, driver.IsPermanent(got[3].Err))
	require.Equal(t, got[0], got[4])
}

func TestAMoveRaisesTheVersionAndOnlyARecreationChangesTheID(t *testing.T) {
	fake := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	c, _ := open(t, fake.ListenAddrs()...)
	first := locate(t, c, nil)

	require.NoError(t, fake.MoveTopicPartition("t", 0, 1-fake.LeaderFor("t", 0)))
	moved := locate(t, c, first.Table)
	require.Same(t, first.Table, moved.Table)
	require.Equal(t, first.Locations[0].ID, moved.Locations[0].ID)
	require.Greater(t, moved.Locations[0].Version, first.Locations[0].Version)

	require.NoError(t, fake.DeleteTopic("t"))
	require.NoError(t, fake.CreateTopic("t", 1, nil))
	require.NotEqual(t, first.Locations[0].ID, locate(t, c, first.Table).Locations[0].ID)
}

func TestALeaderlessPartitionHasNoNodeAndAMisnumberedOneIsAnError(t *testing.T) {
	resp := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new("t")}}}
	resp.Topics[0].Partitions = []kmsg.MetadataResponseTopicPartition{{Leader: noLeader, ErrorCode: kerr.LeaderNotAvailable.Code}}
	require.Zero(t, locateTopic(&Config{}, driver.Query{Table: "t"}, resp).Locations[0].Node)
	resp.Topics[0].Partitions[0].Partition = math.MaxInt32
	require.ErrorContains(t, locateTopic(&Config{}, driver.Query{Table: "t"}, resp).Err, "out of place")
}

func TestLookupsFeedAndObeyMutes(t *testing.T) {
	fake := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	addrs := fake.ListenAddrs()
	kafkatest.AnswerOnce(fake, kmsg.Metadata, func(resp *kmsg.MetadataResponse) {
		resp.Brokers, resp.ThrottleMillis = []kmsg.MetadataResponseBroker{brokerAt(t, 0, addrs[0]), brokerAt(t, 1, addrs[1])}, 9000
	})
	c, mutes := open(t, addrs[0])
	require.Equal(t, lastingMutes{"0": 9 * time.Second}, mutes)

	fake.Watch(kmsg.Metadata, kmsg.InitProducerID)
	located := locate(t, c, nil)
	require.NoError(t, located.Err)
	asked := fake.Requests(kmsg.Metadata)
	for _, seen := range asked {
		require.EqualValues(t, 1, seen.Broker)
	}

	mutes.Mute("1", 4*time.Second)
	_, identityErr := c.Identity(t.Context(), located.Table, driver.Identity{})
	for _, err := range []error{locate(t, c, nil).Err, identityErr} {
		muted, _ := errors.AsType[*driver.MutedError](err)
		require.Equal(t, &driver.MutedError{Wait: 4 * time.Second}, muted)
	}
	require.Len(t, fake.Requests(kmsg.Metadata), len(asked))
	require.Empty(t, fake.Requests(kmsg.InitProducerID))
}

func TestAThrottledHandshakeIsWaitedOut(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	kafkatest.AnswerOnce(fake, kmsg.ApiVersions, func(resp *kmsg.ApiVersionsResponse) {
		resp.ThrottleMillis = 50
		kversion.V3_8_0().EachMaxKeyVersion(func(key, version int16) {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: version})
		})
	})
	start := time.Now()
	c, mutes := open(t, fake.ListenAddrs()...)

	require.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)
	require.Equal(t, lastingMutes{fake.ListenAddrs()[0]: 50 * time.Millisecond}, mutes)
	require.NoError(t, locate(t, c, nil).Err)
}

func TestAThrottledGreetingOpensAndTheFirstLookupWaits(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	kafkatest.AnswerOnce(fake, kmsg.Metadata, func(resp *kmsg.MetadataResponse) {
		resp.Brokers, resp.ThrottleMillis = []kmsg.MetadataResponseBroker{brokerAt(t, 0, fake.ListenAddrs()[0])}, 50
	})
	c, mutes := open(t, fake.ListenAddrs()...)

	require.ErrorAs(t, locate(t, c, nil).Err, new(*driver.MutedError))
	clear(mutes)
	require.NoError(t, locate(t, c, nil).Err)
}

func TestAShortRequestTimeoutDoesNotCutALookupShort(t *testing.T) {
	c, _ := open(t, kafkatest.Start(t).ListenAddrs()...)
	control, start := c.(*cluster).control, time.Now()
	control.settings.RequestTimeout = time.Millisecond

	require.NoError(t, control.ask(t.Context(), func(ctx context.Context, _ *peer) error {
		deadline, _ := ctx.Deadline()
		require.GreaterOrEqual(t, deadline.Sub(start), 10*time.Second)
		return nil
	}))
}

func TestATokenServiceThatIsDownIsNoEvidenceAgainstABroker(t *testing.T) {
	addr := kafkatest.Start(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "user", "secret")).ListenAddrs()[0]
	down := plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{}, syscall.ECONNREFUSED })
	config := &Config{SASL: down}
	c := cluster{config: config, control: newControl(config, driver.Settings{})}

	_, err := c.Dial(t.Context(), driver.Node{Addr: addr})

	require.ErrorContains(t, err, syscall.ECONNREFUSED.Error())
	require.NotErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestLookupsFallBackToTheSeedsPastAStoppedBrokerAndAnotherCluster(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.ClusterID("ours"))
	stranger := kafkatest.Start(t, kfake.SeedTopics(2, "t"), kfake.ClusterID("theirs"))
	brokers := []kmsg.MetadataResponseBroker{brokerAt(t, 7, stoppedBroker(t)), brokerAt(t, 8, stranger.ListenAddrs()[0])}
	kafkatest.AnswerOnce(fake, kmsg.Metadata, func(resp *kmsg.MetadataResponse) { resp.Brokers, resp.ClusterID = brokers, new("ours") })
	c, _ := open(t, fake.ListenAddrs()...)
	require.Len(t, locate(t, c, nil).Locations, 1)
}

func TestAfterAChangeOfClusterNothingOfTheOldOneIsValid(t *testing.T) {
	withoutTopicIDs := kfake.MaxVersions(kversion.V2_4_0())
	old := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.ClusterID("old/1"), withoutTopicIDs)
	next := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.ClusterID("new/2"), withoutTopicIDs)
	c, _ := open(t, old.ListenAddrs()[0], next.ListenAddrs()[0])
	before := locate(t, c, nil)
	old.Close()
	locate(t, c, before.Table) // the old cluster may count as there until its kept connection has failed

	after := locate(t, c, before.Table)
	require.Equal(t, []string{"old/1", "new/2"}, []string{before.Cluster, after.Cluster})
	require.NotEqual(t, before.Locations[0].ID, after.Locations[0].ID)

	_, err := c.Identity(t.Context(), before.Table, driver.Identity{})
	require.ErrorIs(t, err, driver.ErrOtherCluster)
	_, err = c.Identity(t.Context(), after.Table, driver.Identity{})
	require.NoError(t, err)

	node := after.Locations[0].Node
	node.Cluster = before.Cluster
	_, err = c.Dial(t.Context(), node)
	require.ErrorIs(t, err, driver.ErrOtherCluster)
	_, err = askBroker[*kmsg.InitProducerIDResponse](t.Context(), c.(*cluster).control, node, kmsg.NewPtrInitProducerIDRequest())
	require.ErrorIs(t, err, driver.ErrOtherCluster)
}

func TestABrokerThatHasNoProducerIDToGiveIsNotAskedTwiceInARow(t *testing.T) {
	fake := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	c, _ := open(t, fake.ListenAddrs()...)
	table := locate(t, c, nil).Table
	fake.Watch(kmsg.InitProducerID)
	kafkatest.AnswerOnce(fake, kmsg.InitProducerID, func(resp *kmsg.InitProducerIDResponse) { resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code })
	for _, want := range []error{kerr.CoordinatorLoadInProgress, nil} {
		_, err := c.Identity(t.Context(), table, driver.Identity{})
		require.ErrorIs(t, err, want)
	}
	asked := fake.Requests(kmsg.InitProducerID)
	require.NotEqual(t, asked[0].Broker, asked[1].Broker)
}

func TestALookupSurvivesAClosedConnection(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	c, _ := open(t, fake.ListenAddrs()...)
	fake.TamperOnce(kmsg.Metadata, func(client net.Conn, _ []byte) { client.Close() })
	require.NoError(t, locate(t, c, nil).Err)
}

func TestEpochsRiseLocallyUntilTheyRunOut(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	c, _ := open(t, fake.ListenAddrs()...)
	table := locate(t, c, nil).Table
	fake.Watch(kmsg.InitProducerID)
	after := func(previous driver.Identity) driver.Identity {
		next, err := c.Identity(t.Context(), table, previous)
		require.NoError(t, err)
		return next
	}
	first := after(driver.Identity{})
	require.Equal(t, driver.Identity{ID: first.ID, Epoch: 1, Valid: true}, after(first))
	require.Len(t, fake.Requests(kmsg.InitProducerID), 1)

	renewed := after(driver.Identity{ID: first.ID, Epoch: math.MaxInt16, Valid: true})
	require.NotEqual(t, first.ID, renewed.ID)
	require.Zero(t, renewed.Epoch)
}

func TestOnlyALastingRefusalOfAProducerIDIsPermanent(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	c, _ := open(t, fake.ListenAddrs()...)
	table := locate(t, c, nil).Table
	for refusal, permanent := range map[*kerr.Error]bool{kerr.CoordinatorLoadInProgress: false, kerr.ClusterAuthorizationFailed: true} {
		kafkatest.AnswerOnce(fake, kmsg.InitProducerID, func(resp *kmsg.InitProducerIDResponse) { resp.ErrorCode = refusal.Code })
		_, err := c.Identity(t.Context(), table, driver.Identity{})
		require.ErrorIs(t, err, refusal)
		require.Equal(t, permanent, driver.IsPermanent(err))
	}
}

func TestPipelinedRequestsAreAnsweredInOrderAndARepeatIsStoredOnce(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V2_1_0(), kversion.V2_4_0(), kversion.V3_9_0(), kversion.V4_1_0()} {
		fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.MaxVersions(versions))
		c, _ := open(t, fake.ListenAddrs()...)
		located := locate(t, c, nil)
		location := located.Locations[0]
		identity, err := c.Identity(t.Context(), located.Table, driver.Identity{})
		require.NoError(t, err)
		dialled, err := c.Dial(t.Context(), location.Node)
		require.NoError(t, err)
		conn := drivertest.Conn{Conn: dialled}

		sequences := []int32{0, 2, 4, 2, 6}
		for i, sequence := range sequences {
			batch := &driver.Batch{Handle: location.Handle, Records: []*messages.Record{{}, {}}, Stamps: []int64{stamp, stamp}, Identity: identity, Sequence: sequence}
			require.NoError(t, conn.Send(&driver.Request{ID: int32(i + 1), Batches: []*driver.Batch{batch}}))
		}
		for i, sequence := range sequences {
			resp, err := conn.Receive()
			require.NoError(t, err)
			require.Equal(t, driver.Response{ID: int32(i + 1), Verdicts: []driver.Verdict{driver.Stored(int64(sequence))}}, resp)
		}
		require.EqualValues(t, 8, fake.PartitionInfo("t", 0).HighWatermark)
		require.NoError(t, conn.Close())
	}
}
