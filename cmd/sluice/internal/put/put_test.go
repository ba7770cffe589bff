package put

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs test in fake time, on a cluster with the table "t".
func inBubble(t *testing.T, test func(*testing.T, *sluice.Client, *embedded.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		_, err = cluster.CreateTable("t", embedded.TableConfig{})
		require.NoError(t, err)
		client, err := sluice.Open(t.Context(), cluster.Driver())
		require.NoError(t, err)
		defer func() { assert.NoError(t, client.Close(t.Context())) }()
		test(t, client, cluster)
	})
}

func piped(r io.Reader) []input.File {
	return []input.File{{Open: func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}}
}

// openEnded returns an input that blocks after its text, as a terminal or a quiet pipe does.
func openEnded(t *testing.T, text string) io.Reader {
	rest, writer := io.Pipe()
	t.Cleanup(func() { writer.Close() })
	return io.MultiReader(strings.NewReader(text), rest)
}

func TestBadAndRefusedLinesAreReportedAndTheOthersGoOn(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Table("t").Reject(func(r *sluice.Record) bool { return string(r.Key) == "refused" })
		var complaints strings.Builder
		input := strings.NewReader("{\"id\":1}\n\n{\n{\"id\":\"refused\"}\n{\"id\":5}\n{}")

		summary, err := Run(t.Context(), client, Job{Inputs: piped(input), Table: "t", KeyMember: "id", Complaints: &complaints})
		assert.EqualError(t, err, "3 of 5 lines failed")
		assert.Equal(t, Summary{Applied: 2, NotApplied: 1, Bad: 2}, summary)
		assert.Contains(t, complaints.String(), "line 3: not one JSON value")
		assert.Regexp(t, "line 4: .*not applied", complaints.String())
		assert.Contains(t, complaints.String(), "line 6: the key is missing")
		var keys []string
		for entry := range cluster.Table("t").Entries() {
			keys = append(keys, string(entry.Key))
		}
		assert.Equal(t, []string{"1", "5"}, keys)
	})
}

func TestALineWithoutAnAnswerIsUnknownAndFailsTheJob(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Node(0).LoseAnswers(1000)
		var complaints strings.Builder
		summary, err := Run(t.Context(), client, Job{Inputs: piped(strings.NewReader("123\n")), Table: "t", Complaints: &complaints})
		assert.EqualError(t, err, "1 of 1 lines failed")
		assert.Equal(t, Summary{Unknown: 1}, summary)
		assert.Regexp(t, "line 1: .*unknown", complaints.String())
	})
}

func TestAMissingTableStopsTheJobWithoutWaitingForMoreInput(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		start := time.Now()
		summary, err := Run(t.Context(), client, Job{Inputs: piped(openEnded(t, "123\n")), Table: "absent", Complaints: io.Discard})
		assert.EqualError(t, err, `stopped after line 1: no such table: "absent"`)
		assert.Equal(t, Summary{NotApplied: 1}, summary)
		assert.Less(t, time.Since(start), 5*time.Second)
	})
}

func TestAnInterruptedJobFinishesTheLinesItTook(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Node(0).DelayAnswers(2 * time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		summary, err := Run(ctx, client, Job{Inputs: piped(openEnded(t, "1\n2\n")), Table: "t", Complaints: io.Discard})
		assert.EqualError(t, err, "stopped after line 2: context canceled")
		assert.Equal(t, Summary{Applied: 2}, summary)
	})
}

func TestAnInterruptAfterTheLastLineLeavesNothingToResume(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Node(0).DelayAnswers(2 * time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		summary, err := Run(ctx, client, Job{Inputs: piped(strings.NewReader("1\n2\n")), Table: "t", Complaints: io.Discard})
		require.Error(t, ctx.Err())
		assert.NoError(t, err)
		assert.Equal(t, Summary{Applied: 2}, summary)
	})
}

func TestAKeyThatTheTableDoesNotGoByIsPointedOut(t *testing.T) {
	schema, err := flussrow.ParseSchema([]byte(`{"columns":[{"name":"user","data_type":{"type":"STRING"}}]}`))
	require.NoError(t, err)
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		var complaints strings.Builder
		_, err := Run(t.Context(), client, Job{Inputs: piped(strings.NewReader("")), Table: "t", KeyMember: "user", Columns: schema.Row, Complaints: &complaints})
		assert.NoError(t, err)
		assert.Contains(t, complaints.String(), "--key does not order the lines")
	})
}

func TestALineThatCtrlCCutShortInAPipeIsNotSent(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(signalLag/2, cancel)
		summary, err := Run(ctx, client, Job{Inputs: piped(strings.NewReader("123\n45")), Table: "t", Complaints: io.Discard})
		assert.EqualError(t, err, "stopped after line 1: context canceled")
		assert.Equal(t, Summary{Applied: 1}, summary)
	})
}

func TestAReadErrorFailsTheJobAndSaysHowFarItGot(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		input := io.MultiReader(strings.NewReader("1\n2\n3"), iotest.ErrReader(errors.New("disk failed")))
		summary, err := Run(t.Context(), client, Job{Inputs: piped(input), Table: "t", Complaints: io.Discard})
		assert.EqualError(t, err, "stopped after line 2: disk failed")
		assert.Equal(t, Summary{Applied: 2}, summary)
	})
}

func TestTheAdviceToResumeSaysWhatItSkips(t *testing.T) {
	for summary, want := range map[Summary]string{
		{Applied: 4}:                "to resume, give the same input and --from-line 5",
		{Applied: 2, NotApplied: 2}: "to resume, give the same input and --from-line 5, which does not retry the 2 that failed",
		{Unknown: 4}:                "to resume, give the same input and --from-line 5, which does not retry the 4 that failed",
		{NotApplied: 3, Bad: 1}:     "this run stored nothing, so to resume, start at the same line again",
	} {
		assert.Equal(t, want, summary.HowToResume(&StoppedError{LastLine: 4}))
	}
}

func TestResumingPastTheEndOfTheInputFails(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		_, _, err := attempt(t, client, "1\n2\n", Job{FromLine: 3})
		assert.NoError(t, err, "a job may have stopped at its last line")
		_, _, err = attempt(t, client, "1\n2\n", Job{FromLine: 4})
		assert.EqualError(t, err, "--from-line is past the end of the input, whose last line is 2")
	})
}

func TestAnInterruptedCheckDoesNotPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		good, bad, err := Check(ctx, Job{Inputs: piped(openEnded(t, "1\n2\n")), Complaints: io.Discard})
		assert.EqualError(t, err, "stopped after line 2: context canceled")
		assert.Equal(t, []int64{2, 0}, []int64{good, bad})
	})
}
