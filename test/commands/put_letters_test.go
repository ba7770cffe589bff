package commands_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/test/kafkatest"
)

type deadLetter struct {
	Line, Part    int
	Outcome, Text string
	Base64        []byte
}

func lettersPath(t *testing.T) string { return filepath.Join(t.TempDir(), "failed.jsonl") }

func readLetters(t *testing.T, path string) (letters []deadLetter) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var letter deadLetter
		require.NoError(t, decoder.Decode(&letter))
		letters = append(letters, letter)
	}
	return letters
}

func TestPutReplaysItsDeadLettersByteForByte(t *testing.T) {
	table, url := startEmbedded(t)
	const good, latin1 = ` {"id": "é\u00e9", "html": "<&>"}`, "\"caf\xe9\""
	first, second := lettersPath(t), lettersPath(t)
	got := sluice(t, good+"\n\n"+latin1, "put", "--target", url, "--table", "t", "--key", "typo", "--dead-letters", first)
	assert.Equal(t, "0 applied, 0 not applied, 0 unknown, 2 bad\n", got.stdout)

	got = sluice(t, "", "put", "--target", url, "--table", "t", "--key", "id", "--dead-letters", second, "--replay", first)
	assert.Equal(t, "1 applied, 0 not applied, 0 unknown, 1 bad\n", got.stdout)
	assert.Equal(t, []deadLetter{{Line: 3, Outcome: "bad", Base64: []byte(latin1)}}, readLetters(t, second))
	var stored []string
	for entry := range table.Entries() {
		stored = append(stored, string(entry.Key), string(entry.Value))
	}
	assert.Equal(t, []string{"éé", good}, stored)
}

func TestPutReplaysWhatKafkaRefusedButNotWhatItMayHaveStored(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	put := func(stdin string, args ...string) string {
		return sluice(t, stdin, append([]string{"put", "--target", kafkaURL(fake.ListenAddrs()), "--table", "t"}, args...)...).stdout
	}
	var answer atomic.Pointer[kerr.Error]
	fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		failure := answer.Load()
		if failure == nil {
			return nil, nil, false
		}
		return kafkatest.AnswerProduce(request.(*kmsg.ProduceRequest), func(a *kafkatest.PartitionAnswer) { a.ErrorCode = failure.Code }), nil, true
	})

	refused, doubtful := lettersPath(t), lettersPath(t)
	answer.Store(kerr.TopicAuthorizationFailed)
	assert.Equal(t, "0 applied, 1 not applied, 0 unknown, 0 bad\n", put(`{"id": "a"}`, "--key", "id", "--dead-letters", refused))
	answer.Store(kerr.NotEnoughReplicasAfterAppend)
	assert.Equal(t, "0 applied, 0 not applied, 1 unknown, 0 bad\n", put(`{"id": "b"}`, "--key", "id", "--dead-letters", doubtful, "--timeout", "2s"))
	assert.Equal(t, []deadLetter{{Line: 1, Outcome: "unknown", Text: `{"id": "b"}`}}, readLetters(t, doubtful))

	answer.Store(nil)
	assert.Equal(t, "0 applied, 0 not applied, 1 unknown, 0 bad\n", put("", "--replay", doubtful))
	assert.Equal(t, "1 applied, 0 not applied, 0 unknown, 0 bad\n", put("", "--replay", refused))
	assert.Equal(t, "1 applied, 0 not applied, 0 unknown, 0 bad\n", put("", "--replay", "--replay-unknown", doubtful))

	require.EqualValues(t, 2, fake.PartitionInfo("t", 0).HighWatermark)
	var stored []string
	for _, record := range consume(t, fake, 2) {
		stored = append(stored, string(record.Key), string(record.Value))
	}
	assert.Equal(t, []string{"a", `{"id": "a"}`, "b", `{"id": "b"}`}, stored)
}

func TestPutKeepsAnOverlongLineInPieces(t *testing.T) {
	line, first, second := lineOf(17<<20), lettersPath(t), lettersPath(t)
	for _, args := range [][]string{{"--dead-letters", first}, {"--dead-letters", second, "--replay", first}} {
		got := sluice(t, line+"\r\n", append([]string{"put", "--check"}, args...)...)
		assert.Contains(t, got.stderr, "1 of 1 lines failed")
		joined := ""
		for i, letter := range readLetters(t, args[1]) {
			assert.Equal(t, i+1, letter.Part)
			joined += letter.Text
		}
		assert.True(t, joined == line, "the pieces differ from the line")
	}
}

func TestPutSendsNothingUnlessItsDeadLettersHaveANewFile(t *testing.T) {
	table, url := startEmbedded(t)
	input, other := writeFile(t, "{}\n"), writeFile(t, "{}\n")
	for _, path := range []string{input, other, t.TempDir(), filepath.Join(t.TempDir(), "absent", "failed.jsonl"), "", "--replay"} {
		got := sluice(t, "", "put", "--target", url, "--table", "t", "--dead-letters", path, input)
		assert.Equal(t, outcome{status: 1, stderr: got.stderr}, got)
		assert.Contains(t, got.stderr, "--dead-letters needs")
		assert.Contains(t, got.stderr, path)
	}
	assert.Zero(t, table.Counters())
	for _, path := range []string{input, other} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "{}\n", string(content))
	}
}

func TestPutLeavesNoFileWithoutADeadLetter(t *testing.T) {
	path := lettersPath(t)
	assert.Zero(t, sluice(t, "{}\n", "put", "--check", "--dead-letters", path).status)
	assert.NoFileExists(t, path)
	assert.Equal(t, 1, sluice(t, "{}\n", "put", "--target", "no URL", "--table", "t", "--dead-letters", path).status)
	assert.NoFileExists(t, path)
}

func TestPutRefusesBadReplayFlagsByName(t *testing.T) {
	for args, want := range map[string]string{
		"--replay-unknown": "--replay-unknown needs --replay",
		"--from-line 0":    "--from-line must be at least 1",
		"--replay":         "line 1 is no dead letter",
	} {
		got := sluice(t, "{}\n", strings.Fields("put --check "+args)...)
		assert.Equal(t, 1, got.status, args)
		assert.Contains(t, got.stderr, want, args)
	}
}
