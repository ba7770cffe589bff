package commands_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/drivers/embedded"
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
		"producers": 3, "seed": 42, "timeout_ns": 30000000000, "read_back": true, "create": true,
		"keys": 0, "skew": 0, "gets": 0, "input": "", "key": ""}`, string(r["settings"]))
}

func TestBenchMakesAtomicCallsAndReadsBackWhatWasCommitted(t *testing.T) {
	r := benchJSON(t, "--atomic", "3", "--rate", "3000", "--duration", "300ms")
	r.assertClean(t)
	assert.Contains(t, string(r["settings"]), `"atomic":3`)

	got := sluice(t, "", "bench", "--atomic", "3", "--gets", "0.5")
	assert.Contains(t, got.stderr, "--atomic does not go with --gets")
}

func TestBenchOnAnotherProcessesEmbeddedClusterCannotReadBack(t *testing.T) {
	table, url := startEmbedded(t)
	r := benchJSON(t, "--target", url, "--table", "t", "--rate", "1000", "--duration", "300ms")
	assert.EqualValues(t, table.Counters().Stored, r.number(t, "applied"))
	r.assertAll(t, "null", "lost", "duplicated", "reordered", "table_buckets")
	r.assertAll(t, `"client"`, "counted_by")

	got := sluice(t, "", "bench", "--target", url, "--table", "t", "--read-back")
	assert.Equal(t, outcome{status: 2, stderr: "sluice bench: --read-back: " + url + " cannot be read back\n"}, got)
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
	r := benchJSON(t, "--target", kafkaURL(fake.ListenAddrs()), "--table", "new", "--create", "--buckets", "5", "--rate", "5000", "--duration", "300ms")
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
	got := sluice(t, "", "bench", "--json", "--target", kafkaURL(fake.ListenAddrs()), "--create", "--rate", "1", "--duration", "1s")
	assert.Equal(t, 5, got.status)
	assert.Contains(t, got.stdout, `"lost":1,`)
	assert.Contains(t, got.stderr, "reading back found 1 lost")
}

func TestBenchCreatesNoTableUnlessAsked(t *testing.T) {
	fake := kafkatest.Start(t, kfake.AllowAutoTopicCreation())
	_, embeddedURL := startEmbedded(t)
	for _, url := range []string{kafkaURL(fake.ListenAddrs()), embeddedURL} {
		got := sluice(t, "", "bench", "--target", url, "--table", "absent")
		assert.Equal(t, outcome{status: 1, stderr: "sluice bench: " + url + ` has no table "absent"; --create makes it` + "\n"}, got)
	}
	topics, err := kadm.NewClient(kafkaClient(t, fake)).ListTopics(t.Context())
	require.NoError(t, err)
	assert.Empty(t, topics)
}

func TestBenchSaysThatKafkaHasNoGets(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	for _, load := range []string{"--workload=a", "--gets=0.5"} {
		assert.Zero(t, fake.PartitionInfo("t", 0).HighWatermark, "no key is loaded in vain")
		got := sluice(t, "", "bench", "--target", kafkaURL(fake.ListenAddrs()), "--table", "t", load, "--rate", "1000", "--duration", "1h")
		assert.Equal(t, 1, got.status)
		assert.Regexp(t, `sluice bench: .*\bget`, got.stderr)
	}
}

func TestBenchReplaysTheLinesOfItsInputInTurn(t *testing.T) {
	table, url := startEmbedded(t)
	lines := []string{`{"id": "a"}`, `{"id": "b", "n": 1}`}
	got := sluice(t, strings.Join(lines, "\n"), "bench", "--target", url, "--table", "t", "--input", "-", "--key", "id",
		"--producers", "1", "--rate", "100", "--duration", "50ms")
	require.Zero(t, got.status, got.stderr)
	stored := 0
	for entry := range table.Entries() {
		assert.Equal(t, []string{"a", "b"}[stored%2], string(entry.Key))
		assert.Equal(t, lines[stored%2], string(entry.Value))
		stored++
	}
	assert.Equal(t, 5, stored)
}

func TestBenchFailsWhenRecordsTimeOut(t *testing.T) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 1})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	table, err := cluster.CreateTable("t", embedded.TableConfig{Buckets: 8})
	require.NoError(t, err)
	table.Bucket(0).LockDisk(true)
	got := sluice(t, "", "bench", "--target", "embedded://"+cluster.Seeds()[0], "--table", "t", "--rate", "2000", "--duration", "1s", "--timeout", "1s")
	assert.Equal(t, 1, got.status)
	assert.Regexp(t, `sluice bench: [\d,]+ of [\d,]+ records failed`, got.stderr)
}

func TestAThresholdDecidesTheExitStatus(t *testing.T) {
	load := []string{"bench", "--rate", "1000", "--duration", "200ms", "--max-p99", "1m"}
	got := sluice(t, "", append(load, "--min-throughput", "1")...)
	assert.Zero(t, got.status, got.stderr)
	got = sluice(t, "", append(load, "--min-throughput", "2000")...)
	assert.Equal(t, 4, got.status)
	assert.Contains(t, got.stdout, "MISSED      throughput is ")
	assert.Contains(t, got.stderr, "must be at least 2,000 records/s")
}

func TestAScenarioRunsInRealTimeAndWritesItsPage(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "report.html")
	// Whether the bounds in real time are met depends on the machine. The exit status must say which.
	got := sluice(t, "", "bench", "--scenario", "disk-lock", "--json", "--html", page)
	var r struct {
		Met    bool
		Phases []struct {
			Name     string
			Rejected int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &r), got.stderr)
	assert.Equal(t, r.Met, got.status == 0)
	require.Len(t, r.Phases, 3)
	assert.Equal(t, "during", r.Phases[1].Name)
	assert.Contains(t, []int{1, 2, 3}, r.Phases[1].Rejected)

	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(html), "fault: disk locked")
	assert.Contains(t, string(html), "hold: disk")
}

func TestBenchRefusesFlagsThatMakeNoSenseAndLeavesNoPage(t *testing.T) {
	dir := t.TempDir()
	for args, want := range map[string]string{
		"--scenario flood":                 `"flood" is not one of disk-lock, `,
		"--scenario quota --rate 5":        "takes no --rate, since it sends at twice the quota",
		"--scenario quota --keys 5":        "--keys does not go with --scenario",
		"--scenario sick-bucket --size 16": "takes a --rate of 4000 at this size",
		"--scenario spool --rate 100":      "takes a --rate of 250 at this size",
		"--scenario node-loss --rate 0":    "--rate must be from 100",
		"--rates 5,10 --rate 5":            "--rate does not go with --rates",
		"--rates 0,10":                     "--rates must be from 1 to",
		"--find-rate --rates 5":            "takes two --rates",
		"--warm-up -1s":                    "--warm-up must be from",
		"--workload d":                     "--workload must be a, b or c",
		"--workload a --gets 0.1":          "--workload does not go with",
		"--workload a --keys 1000000":      "give fewer --keys",
		"--load-keys":                      "--load-keys needs --keys",
		"--linger soon":                    "--linger must be a duration",
		"--memory-limit 1KiB":              "--memory-limit is out of range",
		"--max-regression 5":               "--max-regression needs --compare",
		"--compare absent.json":            "--compare: open absent.json",
		"--compare bench_test.go":          "is not a report",
		"--skew 2":                         "--skew needs --keys",
		"--keys 10 --skew 11":              "--skew must be from 0 to 10",
		"--keys -1":                        "--keys must be from 0 to",
		"--keys 10 --read-back":            "--read-back does not go with",
		"--gets NaN":                       "--gets must be from 0 to 1",
		"--max-p99 0s":                     "--max-p99 must be from",
		"--max-failures -1":                "--max-failures must be from",
		"--min-throughput 0":               "--min-throughput must be from",
		"--key id":                         "--key needs",
		"--input=":                         "--input needs",
		"--input absent.jsonl":             "absent.jsonl",
		"--input - --size 20":              "--input does not go with",
		"--input -":                        "--input: line 2: not one JSON value",
		"--input " + os.DevNull:            "--input: it has no lines",
		"--html absent/directory/a.htm":    "--html: ",
	} {
		got := sluice(t, "{}\n{\n", append([]string{"bench", "--html", filepath.Join(dir, "page.html")}, strings.Fields(args)...)...)
		assert.Equal(t, 2, got.status, args)
		assert.Contains(t, got.stderr, want, args)
		assert.Empty(t, got.stdout, args)
	}
	assert.NoFileExists(t, filepath.Join(dir, "page.html"))
}
