package put

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/drivers/embedded"
)

// attempt runs a job on the table "t", and returns its dead letters.
func attempt(t *testing.T, client *sluice.Client, input string, job Job) (Summary, string, error) {
	var letters strings.Builder
	job.Inputs, job.Table, job.Complaints, job.DeadLetters = piped(strings.NewReader(input)), "t", io.Discard, &letters
	summary, err := Run(t.Context(), client, job)
	return summary, letters.String(), err
}

// kept returns the letters in the form "line outcome text".
func kept(t *testing.T, letters string) (all []string) {
	for line := range bytes.Lines([]byte(letters)) {
		letter, err := deadletter.Decode(jsonl.Line{Text: line})
		require.NoError(t, err)
		assert.NotEmpty(t, letter.Cause)
		all = append(all, fmt.Sprintf("%d %s %s", letter.Line, letter.Outcome, letter.Text))
	}
	return all
}

func stored(cluster *embedded.Cluster) (all []string) {
	for entry := range cluster.Table("t").Entries() {
		all = append(all, string(entry.Key)+"="+string(entry.Value))
	}
	return all
}

func TestAReplaySendsTheSameBytesUnderTheSameKeyAndKeepsWhatFailsAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		const refused, latin1 = " {\"id\": \"é\\u00e9<\"}\r", "{\"id\":\"caf\xe9\"}"
		cluster.Table("t").Reject(func(r *sluice.Record) bool { return string(r.Key) != "1" })
		_, letters, _ := attempt(t, client, "{\"id\":1}\n\n"+refused+"\r\n"+latin1+"\n{\"other\":2}", Job{KeyMember: "id"})
		bad := []string{"4 bad " + latin1, `5 bad {"other":2}`}
		assert.ElementsMatch(t, append(bad, "3 not_applied "+refused), kept(t, letters))

		cluster.Table("t").Reject(func(*sluice.Record) bool { return false })
		summary, letters, _ := attempt(t, client, letters, Job{Replay: true})
		assert.Equal(t, Summary{Applied: 1, Bad: 2}, summary)
		assert.Equal(t, bad, kept(t, letters))

		_, letters, _ = attempt(t, client, letters, Job{Replay: true, KeyMember: "other"})
		assert.Equal(t, bad[:1], kept(t, letters))
		assert.Equal(t, []string{`1={"id":1}`, "éé<=" + refused, `2={"other":2}`}, stored(cluster))
	})
}

func TestALineOfUnknownOutcomeIsReplayedOnlyWhenAskedAndStaysUnknownUntilItIsApplied(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Node(0).LoseAnswers(1000)
		_, letters, _ := attempt(t, client, "123\n", Job{})
		cluster.Node(0).LoseAnswers(0)

		summary, letters, err := attempt(t, client, letters, Job{Replay: true})
		assert.EqualError(t, err, "1 of 1 lines failed")
		assert.Equal(t, Summary{Unknown: 1}, summary)
		assert.Contains(t, letters, "not sent without --replay-unknown")
		assert.Equal(t, []string{"=123"}, stored(cluster))

		cluster.Table("t").Reject(func(*sluice.Record) bool { return true })
		_, letters, _ = attempt(t, client, letters, Job{Replay: true, ReplayUnknown: true})
		assert.Equal(t, []string{"1 unknown 123"}, kept(t, letters))

		cluster.Table("t").Reject(func(*sluice.Record) bool { return false })
		_, _, err = attempt(t, client, letters, Job{Replay: true, ReplayUnknown: true})
		assert.NoError(t, err)
		assert.Equal(t, []string{"=123", "=123"}, stored(cluster))
	})
}

func TestAPieceOfAnOverlongLineIsNeverSentAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		const piece = `{"sluice_dead_letter":1,"line":7,"part":%d,"outcome":"bad","cause":"longer than the limit of 16 MiB","text":"1"}` + "\n"
		pieces := fmt.Sprintf(piece+piece, 1, 2)
		summary, letters, _ := attempt(t, client, pieces, Job{Replay: true})
		assert.Equal(t, Summary{Bad: 1}, summary)
		assert.Equal(t, pieces, letters)
		assert.Empty(t, stored(cluster))
	})
}

func TestALoneLaterPieceFailsTheReplay(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		_, _, err := attempt(t, client, `{"sluice_dead_letter":1,"line":7,"part":2,"outcome":"bad","text":"1"}`, Job{Replay: true})
		assert.EqualError(t, err, "1 of 1 lines failed")
	})
}

func TestADamagedLetterStopsTheReplayWhichCanResumeBehindIt(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		const letter = `{"sluice_dead_letter":1,"line":70,"outcome":"not_applied","text":"%d"}` + "\n"
		letters := fmt.Sprintf(letter+letter[:30]+"\n"+letter, 1, 3)
		_, _, err := attempt(t, client, letters, Job{Replay: true})
		assert.ErrorContains(t, err, "stopped after line 1: line 2 is no dead letter: not one JSON value")
		_, _, err = attempt(t, client, letters, Job{Replay: true, FromLine: 3})
		assert.NoError(t, err)

		_, _, err = attempt(t, client, letters, Job{})
		assert.ErrorIs(t, err, errNeedsReplay)
		_, _, err = attempt(t, client, "\n"+letters, Job{})
		assert.ErrorIs(t, err, errNeedsReplay, "also behind a blank line")
		assert.Equal(t, []string{"=1", "=3"}, stored(cluster))
	})
}

func TestALoneLetterOfARowThatIsAnArrayIsReplayed(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		_, _, err := attempt(t, client, `{"sluice_dead_letter":1,"line":3,"outcome":"not_applied","text":"[1]"}`, Job{Replay: true})
		assert.NoError(t, err)
		assert.Equal(t, []string{"=[1]"}, stored(cluster))
	})
}

// A disk takes so many writes, fails the next, and then works again.
type disk struct{ room, writes int }

func (d *disk) Write(p []byte) (int, error) {
	if d.writes++; d.writes == d.room+1 {
		return 0, errors.New("disk full")
	}
	return len(p), nil
}

func TestALetterThatCannotBeWrittenStopsTheJobAndTheLinesNotKeptAreListed(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Table("t").Reject(func(*sluice.Record) bool { return true })
		cluster.Node(0).DelayAnswers(time.Second)
		letters := &disk{room: 1}
		var complaints strings.Builder
		summary, err := Run(t.Context(), client, Job{Inputs: piped(openEnded(t, "bad\n2\nbad\n")), Table: "t", Complaints: &complaints, DeadLetters: letters})
		assert.EqualError(t, err, "stopped after line 3: cannot write the dead letters\nthe dead letters lack 2 of the failed lines: disk full")
		assert.Contains(t, complaints.String(), "the dead letters lack line 2-3\n")
		assert.Equal(t, Summary{NotApplied: 1, Bad: 2}, summary)
		assert.Equal(t, 2, letters.writes)
	})
}

func TestProgressFitsTheTerminalAndMakesWayForMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		cluster.Node(0).DelayAnswers(400 * time.Millisecond)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(300*time.Millisecond, cancel)
		var terminal strings.Builder
		_, _ = Run(ctx, client, Job{Inputs: []input.File{{Regular: true, Size: 8, Open: piped(openEnded(t, "123\n"))[0].Open}}, Table: "t", Complaints: &terminal, TerminalWidth: func() int { return 49 }})
		assert.Equal(t, []string{
			"",
			"50% read, 0 applied (0/s), 0 failed, 1 waiting",
			strings.Repeat(" ", 48),
			"finishing the lines that were read; Ctrl-C again gives up on them\n",
		}, strings.Split(terminal.String(), "\r"))
	})
}
