package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

// A bubble is a fake broker on a virtual network and in fake time, behind a proxy.
type bubble struct {
	*testing.T
	fake  *kafkatest.Fake
	proxy *kafkatest.Proxy
}

func inBubble(t *testing.T, partitions int32, test func(bubble), opts ...kfake.Opt) {
	synctest.Test(t, func(t *testing.T) {
		var network kfake.VirtualNetwork
		fake := kafkatest.Start(t, append(opts, kfake.ListenFn(network.Listen), kfake.Ports(9092), kfake.SeedTopics(partitions, topic))...)
		test(bubble{t, fake, kafkatest.NewProxy(t, network.DialContext, time.Millisecond)})
	})
}

func (b bubble) driverConfig(config kafka.Config) kafka.Config {
	config.Seeds, config.Dial = b.fake.ListenAddrs(), b.proxy.Dial
	return config
}

func (b bubble) open(config kafka.Config, opts ...sluice.Option) *sluice.Client {
	return openWith(b.T, b.driverConfig(config), opts...)
}

// refuseFor has the broker refuse every batch for a while, and returns when that ends.
func (b bubble) refuseFor(spell time.Duration, refusal *kerr.Error) time.Time {
	time.AfterFunc(spell, b.fake.Fault(kfake.Fault{Keys: produce, Err: refusal, Count: -1}).Remove)
	return time.Now().Add(spell)
}

func (b bubble) refused() (requests []kafkatest.Exchange) {
	for _, e := range b.proxy.Exchanges(kmsg.Produce) {
		if len(e.Refusals()) > 0 {
			requests = append(requests, e)
		}
	}
	return requests
}

func onePerPartition(partitions, size int) (records []*sluice.Record) {
	for p := range partitions {
		records = append(records, &sluice.Record{Table: topic, Bucket: sluice.BucketNumber(p), Value: make([]byte, size)})
	}
	return records
}

func TestAStorageErrorTakesTheDiskBackoff(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		client := b.open(kafka.Config{}, sluice.WithLinger(0))
		lifted := b.refuseFor(5*time.Second, kerr.KafkaStorageError)
		requireApplied(b.T, client.Do(b.Context(), onePerPartition(1, 4096))...)

		refused := b.refused()
		b.Logf("%d refused requests; written %v after the lift", len(refused), time.Since(lifted))
		require.Len(b, refused, 3)
		require.InEpsilon(b, time.Second, refused[1].Sent.Sub(refused[0].Sent), 0.21)
		require.InEpsilon(b, 2*time.Second, refused[2].Sent.Sub(refused[1].Sent), 0.21)
		require.Less(b, time.Since(lifted), 4*time.Second)
		require.Positive(b, client.Stats().Throttled)
	})
}

func TestThePartitionsOfAFailedDiskShareOneProbe(t *testing.T) {
	inBubble(t, 64, func(b bubble) {
		client := b.open(kafka.Config{})
		requireApplied(b.T, client.Do(b.Context(), onePerPartition(64, 1))...)
		start := time.Now()
		lifted := b.refuseFor(5*time.Second, kerr.KafkaStorageError)
		requireApplied(b.T, client.Do(b.Context(), onePerPartition(64, 4096))...)

		var first, probes int
		for _, e := range b.refused() {
			if e.Sent.Sub(start) < 100*time.Millisecond {
				first += len(e.Refusals())
			} else {
				probes += len(e.Refusals())
			}
		}
		b.Logf("%d batches refused at first and %d later; written %v after the lift", first, probes, time.Since(lifted))
		require.LessOrEqual(b, first, 64)
		require.Equal(b, 2, probes, "one after about 1 s, and one 2 s later")
		require.Less(b, time.Since(lifted), 4*time.Second)
	})
}

func TestAShortLackOfReplicasCostsUnderASecond(t *testing.T) {
	inBubble(t, 8, func(b bubble) {
		client, start := b.open(kafka.Config{}), time.Now()
		b.refuseFor(300*time.Millisecond, kerr.NotEnoughReplicas)
		requireApplied(b.T, client.Do(b.Context(), onePerPartition(8, 100))...)
		b.Logf("%d refused requests; written after %v", len(b.refused()), time.Since(start))
		require.NotEmpty(b, b.refused())
		require.Less(b, time.Since(start), time.Second)
	})
}

func TestSlowReplicasAreNotReportedAsThrottling(t *testing.T) {
	inBubble(t, 1, func(b bubble) {
		client := b.open(kafka.Config{}, sluice.WithDeliveryTimeout(3*time.Second))
		b.fake.Fault(kfake.Fault{Keys: produce, Err: kerr.RequestTimedOut, Count: -1})
		result := client.DoOne(b.Context(), record("slow"))
		require.Equal(b, sluice.Unknown, result.Outcome)
		require.ErrorIs(b, result.Err, kerr.RequestTimedOut)
		require.NotErrorIs(b, result.Err, sluice.ErrThrottled)
		require.Zero(b, client.Stats().Throttled)
	})
}
