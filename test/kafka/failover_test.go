package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

// A gateway stands between clients and fake clusters in fake time. It decides where each address leads.
type gateway struct {
	*testing.T
	network kfake.VirtualNetwork

	mu     sync.Mutex
	routes map[string]string
	flows  []*flow
}

// blackHole is the route of an address whose dials get no answer.
const blackHole = "black hole"

// A flow is a client's connection through the gateway.
type flow struct {
	net.Conn
	gateway *gateway
	addr    string
	// forgotten makes the flow drop what the client sends.
	forgotten bool
}

func (f *flow) Write(p []byte) (int, error) {
	f.gateway.mu.Lock()
	forgotten := f.forgotten
	f.gateway.mu.Unlock()
	if forgotten {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

func behindGateway(t *testing.T, test func(*gateway)) {
	synctest.Test(t, func(t *testing.T) { test(&gateway{T: t, routes: map[string]string{}}) })
}

func localAddr(port int) string { return "localhost:" + strconv.Itoa(port) }

// start starts a cluster with a broker at each port. Broker 0 leads the topic's only partition.
func (g *gateway) start(id string, ports []int, opts ...kfake.Opt) *kafkatest.Fake {
	fake := kafkatest.Start(g, append(opts, kfake.ClusterID(id), kfake.ListenFn(g.network.Listen), kfake.Ports(ports...), kfake.SeedTopics(1, topic))...)
	require.NoError(g, fake.MoveTopicPartition(topic, 0, 0))
	return fake
}

func (g *gateway) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	g.mu.Lock()
	to, routed := g.routes[addr]
	g.mu.Unlock()
	if !routed {
		to = addr
	} else if to == blackHole {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	conn, err := g.network.DialContext(ctx, network, to)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", syscall.ECONNREFUSED, err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	f := &flow{Conn: conn, gateway: g, addr: addr}
	g.flows = append(g.flows, f)
	return f, nil
}

// route sends new connections for one address to another.
func (g *gateway) route(from, to string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.routes[from] = to
}

// eachFlow runs change on every connection that was made to addr.
func (g *gateway) eachFlow(addr string, change func(*flow)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.flows {
		if f.addr == addr {
			change(f)
		}
	}
}

// takeOver cuts the connections to an address, and sends new ones to another.
func (g *gateway) takeOver(from, to string) {
	g.route(from, to)
	g.eachFlow(from, func(f *flow) { f.Close() })
}

func (g *gateway) open(seeds []string, opts ...sluice.Option) *sluice.Client {
	return openWith(g.T, kafka.Config{Seeds: seeds, Dial: g.dial}, opts...)
}

// write sends records one by one, and requires that they are applied.
func (g *gateway) write(client *sluice.Client, records int) {
	g.Helper()
	for range records {
		requireApplied(g.T, client.DoOne(g.Context(), record("v")))
	}
}

func storedIn(fake *kafkatest.Fake) int { return int(fake.PartitionInfo(topic, 0).HighWatermark) }

// withAndWithoutTopicIDs runs a test on versions whose Produce has topic ids, whose Metadata alone has them, and with none.
func withAndWithoutTopicIDs(t *testing.T, test func(*gateway, kfake.Opt)) {
	for name, versions := range map[string]*kversion.Versions{"4.1": kversion.V4_1_0(), "3.9": kversion.V3_9_0(), "2.4": kversion.V2_4_0()} {
		t.Run(name, func(t *testing.T) { behindGateway(t, func(g *gateway) { test(g, kfake.MaxVersions(versions)) }) })
	}
}

// lie has brokers give their own answer to a lookup of the topic, for as long as change returns true.
func lie(fake *kafkatest.Fake, clusterID string, change func(broker int32, answer *kmsg.MetadataResponseTopic) bool) {
	var brokers []kmsg.MetadataResponseBroker
	for id, addr := range fake.ListenAddrs() {
		host, port, _ := net.SplitHostPort(addr)
		number, _ := strconv.Atoi(port)
		brokers = append(brokers, kmsg.MetadataResponseBroker{NodeID: int32(id), Host: host, Port: int32(number)})
	}
	topicID := fake.TopicInfo(topic).TopicID
	fake.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		answer := kmsg.MetadataResponseTopic{Topic: new(topic), TopicID: topicID}
		if len(req.(*kmsg.MetadataRequest).Topics) == 0 || !change(fake.CurrentNode(), &answer) {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.ClusterID, resp.Brokers, resp.Topics = &clusterID, brokers, []kmsg.MetadataResponseTopic{answer}
		return resp, nil, true
	})
}

func TestNoRecordGoesToALeadersAddressThatHasJoinedAnotherCluster(t *testing.T) {
	withAndWithoutTopicIDs(t, func(g *gateway, versions kfake.Opt) {
		ours, theirs := g.start("ours", []int{1, 2}, versions), g.start("theirs", []int{3}, versions)
		client := g.open(ours.ListenAddrs(), sluice.WithDeliveryTimeout(time.Minute))
		g.write(client, 1)

		g.takeOver(localAddr(1), localAddr(3))
		synctest.Wait()
		result := client.DoOne(g.Context(), record("v"))
		require.Equal(g, sluice.NotApplied, result.Outcome)

		require.NoError(g, ours.MoveTopicPartition(topic, 0, 1))
		g.write(client, 20)
		require.Equal(g, []int{21, 0}, []int{storedIn(ours), storedIn(theirs)})
	})
}

// issueFromZero has a cluster number its producers as real brokers do.
func issueFromZero(fake *kafkatest.Fake) {
	var next int64
	fake.ControlKey(kmsg.InitProducerID.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
		resp.ProducerID, resp.ProducerEpoch = next, 0
		next++
		return resp, nil, true
	})
}

// requireRebuildIsFollowed replaces the cluster "old" under a client, and has another client take the new one's first producer id.
func (g *gateway) requireRebuildIsFollowed(newID string, versions kfake.Opt) {
	old := g.start("old", []int{1}, versions)
	issueFromZero(old)
	client := g.open(old.ListenAddrs())
	g.write(client, 1)
	old.Close()
	g.takeOver(localAddr(1), localAddr(1))
	synctest.Wait()

	rebuilt := g.start(newID, []int{1}, versions)
	issueFromZero(rebuilt)
	g.write(g.open(rebuilt.ListenAddrs()), 5)
	g.write(client, 19)
	rebuilt.Watch(kmsg.Produce)
	g.write(client, 1)

	require.Equal(g, 25, storedIn(rebuilt))
	last := kafkatest.Exchange{Request: rebuilt.Requests(kmsg.Produce)[0].Request}.Batches(g)[0]
	require.Equal(g, []int64{1, 19}, []int64{last.ProducerID, int64(last.FirstSequence)})
}

func TestAClusterThatIsRebuiltAtTheSameAddressIsFollowedUnderANewProducerID(t *testing.T) {
	withAndWithoutTopicIDs(t, func(g *gateway, versions kfake.Opt) { g.requireRebuildIsFollowed("new", versions) })
}

func TestAClusterThatIsRebuiltUnderItsOldIDIsToldByItsTopicIDs(t *testing.T) {
	behindGateway(t, func(g *gateway) { g.requireRebuildIsFollowed("old", kfake.MaxVersions(kversion.V4_1_0())) })
}

func TestALeaderThatAHintNamesIsCheckedToo(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		versions := kfake.MaxVersions(kversion.V3_9_0())
		ours, theirs := g.start("ours", []int{1, 2}, versions), g.start("theirs", []int{3}, versions)
		g.route(localAddr(2), localAddr(3))
		client := g.open(ours.ListenAddrs())
		g.write(client, 1)

		require.NoError(g, ours.MoveTopicPartition(topic, 0, 1))
		require.Error(g, client.DoOne(g.Context(), record("v")).Err)
		require.Zero(g, storedIn(theirs))
	})
}

func TestWhatWasInDoubtInTheOldClusterEndsUnknownAndIsNotSentToTheNew(t *testing.T) {
	withAndWithoutTopicIDs(t, func(g *gateway, versions kfake.Opt) {
		old, next := g.start("old", []int{1}, versions), g.start("new", []int{2}, versions)
		client := g.open(old.ListenAddrs())
		g.write(client, 1)

		g.eachFlow(localAddr(1), func(f *flow) { f.forgotten = true })
		time.AfterFunc(time.Second, func() { g.takeOver(localAddr(1), localAddr(2)) })
		require.Equal(g, sluice.Unknown, client.DoOne(g.Context(), record("in doubt")).Outcome)
		g.write(client, 1)
		require.Equal(g, 1, storedIn(next))
	})
}

func TestSeedsThatLeadToANewClusterAreFollowedOnlyWhenTheOldOneIsSilent(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		const seed = "bootstrap.test:9092"
		old, next := g.start("old", []int{1, 2}), g.start("new", []int{3})
		g.route(seed, localAddr(1))
		client := g.open([]string{seed}, sluice.WithLocationMaxAge(time.Second))
		g.route(seed, localAddr(3))
		g.takeOver(localAddr(2), blackHole)
		synctest.Wait()
		for range 10 {
			g.write(client, 1)
			time.Sleep(time.Second)
		}

		g.takeOver(localAddr(1), blackHole)
		synctest.Wait()
		g.write(client, 1)
		require.Equal(g, []int{10, 1}, []int{storedIn(old), storedIn(next)})
	})
}

func TestAnOpenConnectionToTheOldClusterCarriesNoRecordOfTheNew(t *testing.T) {
	withAndWithoutTopicIDs(t, func(g *gateway, versions kfake.Opt) {
		// Both clusters have a broker 0 that advertises the same address.
		old := g.start("old", []int{1}, versions)
		var elsewhere gateway
		elsewhere.T = g.T
		next := elsewhere.start("new", []int{1}, versions)
		var mu sync.Mutex
		dial := g.dial
		client := openWith(g.T, kafka.Config{Seeds: old.ListenAddrs(), Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			mu.Lock()
			defer mu.Unlock()
			return dial(ctx, network, addr)
		}}, sluice.WithLocationMaxAge(2*time.Second))
		g.write(client, 1)

		mu.Lock()
		dial = elsewhere.dial
		mu.Unlock()
		g.flows[0].Close() // the one for lookups
		time.Sleep(10 * time.Second)
		g.write(client, 5)
		require.Equal(g, []int{1, 5}, []int{storedIn(old), storedIn(next)})
	})
}

func TestABrokerThatKeepsNamingADeadLeaderIsNotTheOnlyOneAsked(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		fake := g.start("ours", []int{1, 2, 3})
		require.NoError(g, fake.MoveTopicPartition(topic, 0, 2))
		g.route(localAddr(1), localAddr(99))
		lies := 0
		lie(fake, "ours", func(broker int32, answer *kmsg.MetadataResponseTopic) bool {
			if broker != 1 {
				return false
			}
			lies++
			answer.Partitions = []kmsg.MetadataResponseTopicPartition{{Leader: 0}}
			return true
		})
		start := time.Now()
		g.write(g.open([]string{localAddr(2)}), 1)
		require.Less(g, time.Since(start), time.Second)
		require.Equal(g, 1, lies)
	})
}

func TestATopicThatBrokersShowLateIsWaitedFor(t *testing.T) {
	for name, hides := range map[string]func(broker int32, age time.Duration) bool{
		"all show it after two seconds": func(_ int32, age time.Duration) bool { return age < 2*time.Second },
		"the seed never shows it":       func(broker int32, _ time.Duration) bool { return broker == 1 },
	} {
		t.Run(name, func(t *testing.T) {
			behindGateway(t, func(g *gateway) {
				fake, created := g.start("ours", []int{1, 2}), time.Now()
				lie(fake, "ours", func(broker int32, answer *kmsg.MetadataResponseTopic) bool {
					answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
					return hides(broker, time.Since(created))
				})
				g.write(g.open([]string{localAddr(2)}), 1)
			})
		})
	}
}

func TestATopicIsMissingAfterThreeSecondsOfThatAnswerFromEveryBroker(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		fake := g.start("ours", []int{1, 2, 3})
		fake.Watch(kmsg.Metadata)
		client, start := g.open(fake.ListenAddrs()), time.Now()

		require.ErrorIs(g, client.DoOne(g.Context(), &sluice.Record{Table: "missing"}).Err, sluice.ErrNoSuchTable)

		require.WithinRange(g, time.Now(), start.Add(3*time.Second), start.Add(4*time.Second))
		var asked []int32
		for _, seen := range fake.Requests(kmsg.Metadata) {
			if len(seen.Request.(*kmsg.MetadataRequest).Topics) > 0 {
				asked = append(asked, seen.Broker)
			}
		}
		require.ElementsMatch(g, []int32{0, 1, 2}, asked[:3])
	})
}

func TestABrokerThatHasYetToHearOfAddedPartitionsDoesNotMoveKeysBack(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		fake := g.start("ours", []int{1, 2})
		require.NoError(g, fake.DeleteTopic(topic))
		require.NoError(g, fake.CreateTopic(topic, 4, nil))
		client := openWith(g.T, kafka.Config{
			Seeds: fake.ListenAddrs(), Dial: g.dial,
			Partitioner: func(_ *sluice.Record, partitions int) (int, bool) { return partitions - 1, true },
		}, sluice.WithLocationMaxAge(time.Second))
		g.write(client, 1)

		lie(fake, "ours", func(broker int32, answer *kmsg.MetadataResponseTopic) bool {
			answer.Partitions = []kmsg.MetadataResponseTopicPartition{{Leader: 0}}
			return broker == 1
		})
		for range 50 {
			time.Sleep(200 * time.Millisecond)
			require.Equal(g, sluice.BucketNumber(3), client.DoOne(g.Context(), record("v")).Bucket)
		}
	})
}

func TestOpenWaitsForABrokerThatStartsLater(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		fake, start := g.start("ours", []int{1}), time.Now()
		g.route(localAddr(1), localAddr(99))
		time.AfterFunc(3*time.Second, func() { g.route(localAddr(1), localAddr(1)) })
		g.write(g.open(fake.ListenAddrs()), 1)
		require.WithinRange(g, time.Now(), start.Add(3*time.Second), start.Add(9*time.Second))
	})
}

func TestAfterAnIdleHourBehindAForgetfulGatewayTheFirstRecordIsNotDelayed(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		fake := g.start("ours", []int{1})
		client := g.open(fake.ListenAddrs())
		g.write(client, 1)
		for _, idle := range []time.Duration{time.Minute, time.Hour} {
			time.Sleep(idle)
			g.eachFlow(localAddr(1), func(f *flow) { f.forgotten = true })
			start := time.Now()
			g.write(client, 1)
			require.Less(g, time.Since(start), 100*time.Millisecond)
		}
	})
}

func TestSeedsWithSpacesAroundThemWork(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		g.start("ours", []int{2})
		g.write(g.open([]string{localAddr(1), " " + localAddr(2) + " "}), 1)
	})
}

func TestAServerWithTheVersionsOfEventHubsIsWrittenTo(t *testing.T) {
	versions := kversion.V1_0_0()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 7, kmsg.ApiVersions: 2, kmsg.SASLAuthenticate: 1} {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	behindGateway(t, func(g *gateway) {
		fake := g.start("namespace", []int{1}, kfake.MaxVersions(versions), kfake.EnableSASL(), kfake.Superuser("PLAIN", "$ConnectionString", "secret"))
		fake.Watch(kmsg.Metadata)
		client := openWith(g.T, kafka.Config{
			Seeds: fake.ListenAddrs(), Dial: g.dial, SASL: plain.Auth{User: "$ConnectionString", Pass: "secret"}.AsMechanism(),
			CreateTopics: &kafka.TopicConfig{Partitions: 1, Replicas: 1},
		})
		g.write(client, 3)
		requireApplied(g.T, client.DoOne(g.Context(), &sluice.Record{Table: "created"}))

		require.Equal(g, 3, storedIn(fake))
		require.False(g, slices.ContainsFunc(fake.Requests(kmsg.Metadata), func(seen kafkatest.Seen) bool { return seen.Request.GetVersion() != 5 }))
	})
}

func TestAClusterThatIsReplacedBeforeItGaveAProducerIDIsFollowed(t *testing.T) {
	behindGateway(t, func(g *gateway) {
		old, next := g.start("old", []int{1}), g.start("new", []int{2})
		old.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
		client := g.open(old.ListenAddrs())
		time.AfterFunc(time.Second, func() { g.takeOver(localAddr(1), localAddr(2)) })
		g.write(client, 1)
		require.Equal(g, 1, storedIn(next))
	})
}
