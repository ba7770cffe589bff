package commands_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/test/kafkatest"
)

// consume waits for a number of records in the topic "t".
func consume(t *testing.T, fake *kafkatest.Fake, count int) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for consumer := kafkaClient(t, fake, kgo.ConsumeTopics("t")); len(records) < count; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func writeFile(t *testing.T, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "input.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func lineOf(size int) string { return `{"id":"long","text":"` + strings.Repeat("x", size) + `"}` }

func TestPutStoresTheLinesOfAWindowsFileByteForByte(t *testing.T) {
	table, url := startEmbedded(t)
	lines := []string{`{"id": "é\u00e9", "html": "<&>"}`, lineOf(2 << 20), `  {"id":1.0}  `}
	file := writeFile(t, "\uFEFF"+strings.Join(lines, "\r\n\r\n"))

	got := sluice(t, "", "put", "--target", url, "--table", "t", "--key", "id", file)
	assert.Equal(t, outcome{stdout: "3 applied, 0 not applied, 0 unknown, 0 bad\n"}, got)
	var keys, values []string
	for entry := range table.Entries() {
		keys, values = append(keys, string(entry.Key)), append(values, string(entry.Value))
	}
	assert.Equal(t, []string{"éé", "long", "1.0"}, keys)
	assert.True(t, assert.ObjectsAreEqual(lines, values), "the values differ from the lines")
}

func TestPutGoesOnPastBadLinesAndSaysSoInItsStatus(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	input := strings.Join([]string{`"first"`, `{"cut":`, lineOf(17 << 20), `["last"]`}, "\n")

	got := sluice(t, input, "put", "--target", kafkaURL(fake.ListenAddrs()), "--table", "t")
	assert.Equal(t, outcome{
		status: 1,
		stdout: "2 applied, 0 not applied, 0 unknown, 2 bad\n",
		stderr: "line 2: not one JSON value: unexpected end of JSON input\n" +
			"line 3: longer than the limit of 16 MiB\n" +
			"sluice put: 2 of 4 lines failed\n",
	}, got)

	var values []string
	for _, record := range consume(t, fake, 2) {
		assert.Nil(t, record.Key)
		values = append(values, string(record.Value))
	}
	assert.Equal(t, []string{`"first"`, `["last"]`}, values)
}

func TestPutListsManyLinesOfOneCauseInBrief(t *testing.T) {
	got := sluice(t, strings.Repeat("{}\n", 50_000), "put", "--check", "--key", "id", "-")
	assert.Equal(t, 1, got.status)
	assert.Equal(t, 12, strings.Count(got.stderr, "\n"))
	assert.Contains(t, got.stderr, "the key is missing: 49990 more, at line 11-50000\n")
}

func TestPutWithoutATargetChecksOnlyWhenAskedAndCallsNothingApplied(t *testing.T) {
	got := sluice(t, "{}\n", "put", "--table", "t")
	assert.Equal(t, outcome{status: 1, stderr: got.stderr}, got)
	assert.Regexp(t, "--target needs .* --check", got.stderr)

	assert.Equal(t, outcome{stdout: "1 good, 0 bad; nothing was sent\n"}, sluice(t, "{}\n", "put", "--check", "--table", "t"))
	assert.Equal(t, outcome{
		status: 1,
		stdout: "1 good, 1 bad; nothing was sent\n",
		stderr: "line 2: the key is missing: no top-level member \"id\"\nsluice put: 1 of 2 lines failed\n",
	}, sluice(t, "{\"id\":1}\n{}\n", "put", "--check", "--key", "id"))
}

func TestIndentedJSONIsRefusedWithTheFixAndNothingIsStored(t *testing.T) {
	table, url := startEmbedded(t)
	for _, command := range []string{"put", "put --key id", "bench --input -"} {
		got := sluice(t, "{\n  \"id\": 1\n}\n", append(strings.Fields(command), "--target", url, "--table", "t")...)
		assert.Equal(t, usageStatus(command), got.status, command)
		assert.Contains(t, got.stderr, "the input is indented JSON, not JSON Lines; jq -c .", command)
	}
	assert.Zero(t, table.Counters().Stored)
}

func TestATargetMayHaveSpacesAroundItsSeeds(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	got := sluice(t, "{}\n", "put", "--target", " kafka://"+closedAddress(t)+", "+fake.ListenAddrs()[0]+" ", "--table", "t", "--compression", "gzip")
	assert.Equal(t, outcome{stdout: "1 applied, 0 not applied, 0 unknown, 0 bad\n"}, got)
}

func TestPutStopsAtAMissingTable(t *testing.T) {
	_, embeddedURL := startEmbedded(t)
	for _, url := range []string{embeddedURL, kafkaURL(kafkatest.Start(t).ListenAddrs())} {
		got := sluice(t, strings.Repeat("{}\n", 100_000), "put", "--target", url, "--table", "absent")
		assert.Equal(t, 1, got.status)
		assert.Regexp(t, `stopped after line \d+: no such table: "absent"`, got.stderr)
		assert.Contains(t, got.stderr, "this run stored nothing")
		assert.NotContains(t, got.stderr, "--from-line", "that would skip the lines that found no table")
		assert.Less(t, strings.Count(got.stderr, "\n"), 30)
	}
}
