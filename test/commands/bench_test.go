package commands_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/test/kafkatest"
)

func TestBenchWithoutFlagsShowsProgressAndAReport(t *testing.T) {
	t.Parallel()
	got := sluice(t, "", "bench")
	require.Zero(t, got.status, got.stderr)
	assert.GreaterOrEqual(t, strings.Count(got.stderr, " s  offered"), 5)
	assert.Contains(t, got.stdout, "100,000 records/s for 10s")
	assert.Contains(t, got.stdout, "0 lost, 0 duplicated, 0 reordered")
}

func TestBenchReportsItsSettingsAndTheServersCounts(t *testing.T) {
	r := benchJSON(t, "--rate", "1000", "--duration", "1200ms", "--size", "16", "--buckets", "5", "--producers", "3", "--seed", "42")
	r.assertClean(t)
	assert.EqualValues(t, 1200, r.number(t, "offered")+r.number(t, "unsent"))
	r.assertAll(t, "1", "format")
	r.assertAll(t, "5", "table_buckets")
	r.assertAll(t, `"server"`, "counted_by")
	assert.JSONEq(t, `{"table": "sluice-bench", "rate": 1000, "duration_ns": 1200000000, "size": 16, "buckets": 5,
		"producers": 3, "seed": 42, "timeout_ns": 30000000000, "read_back": true}`, string(r["settings"]))
}

func TestBenchOnAnotherProcessesEmbeddedClusterCannotReadBack(t *testing.T) {
	table, url := startEmbedded(t)
	r := benchJSON(t, "--target", url, "--table", "t", "--rate", "1000", "--duration", "300ms")
	assert.EqualValues(t, table.Counters().Stored, r.number(t, "applied"))
	r.assertAll(t, "null", "lost", "duplicated", "reordered", "table_buckets")
	r.assertAll(t, `"client"`, "counted_by")
}

func TestBenchStopsAtARecordThatCanNeverBeApplied(t *testing.T) {
	got := sluice(t, "", "bench", "--size", "5000000", "--rate", "0", "--duration", "1h")
	assert.Equal(t, 1, got.status)
	assert.Contains(t, got.stderr, "too large")
}

func kafkaClient(t *testing.T, fake *kafkatest.Fake, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(fake.ListenAddrs()...))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestBenchCreatesItsTopicAndTouchesNoOther(t *testing.T) {
	fake := kafkatest.Start(t, kfake.NumBrokers(3), kfake.SeedTopics(1, "other"))
	r := benchJSON(t, "--target", kafkaURL(fake.ListenAddrs()), "--table", "new", "--buckets", "5", "--rate", "5000", "--duration", "300ms")
	r.assertClean(t)
	r.assertAll(t, `"client"`, "counted_by")

	ends, err := kadm.NewClient(kafkaClient(t, fake)).ListEndOffsets(t.Context())
	require.NoError(t, err)
	stored := map[string]int64{}
	ends.Each(func(end kadm.ListedOffset) { stored[end.Topic] += end.Offset })
	assert.Equal(t, map[string]int64{"other": 0, "new": int64(r.number(t, "applied"))}, stored)
	assert.Len(t, ends["new"], 5)
}

func TestBenchUsesATopicThatHoldsOtherDataAndEarlierRuns(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(3, "used"))
	other := &kgo.Record{Topic: "used", Value: []byte(strings.Repeat("compressed by its producer ", 100))}
	require.NoError(t, kafkaClient(t, fake).ProduceSync(t.Context(), other).FirstErr())
	for range 2 {
		r := benchJSON(t, "--target", kafkaURL(fake.ListenAddrs()), "--table", "used", "--size", "16", "--rate", "5000", "--duration", "200ms")
		r.assertClean(t)
		r.assertAll(t, "3", "table_buckets")
	}
}

func TestBenchFailsOnABrokerThatAcknowledgesWithoutStoring(t *testing.T) {
	fake := kafkatest.Start(t)
	fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return kafkatest.AnswerProduce(request.(*kmsg.ProduceRequest), func(*kafkatest.PartitionAnswer) {}), nil, true
	})
	got := sluice(t, "", "bench", "--json", "--target", kafkaURL(fake.ListenAddrs()), "--rate", "1", "--duration", "1s")
	assert.Equal(t, 1, got.status)
	assert.Contains(t, got.stdout, `"lost":1,`)
	assert.Contains(t, got.stderr, "reading back found 1 lost")
}
