package put

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/checkpoint"
	"github.com/sluice/sluice/drivers/embedded"
)

// resume runs a job with the checkpoint and the dead letters in dir.
func resume(ctx context.Context, t *testing.T, client *sluice.Client, dir, text string) (Summary, error) {
	progress, err := checkpoint.Open(filepath.Join(dir, "load"), filepath.Join(dir, "failed"), checkpoint.Load{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, progress.Close()) }()
	return Run(ctx, client, Job{
		Inputs: piped(strings.NewReader(text)), Table: "t", KeyMember: "id",
		Complaints: io.Discard, Checkpoint: progress, DeadLetters: progress.Letters(),
	})
}

func contentOf(t *testing.T, dir, name string) string {
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(content)
}

func TestACrashWithOneBucketLockedLeavesOnlyThatBucketsLinesToSend(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		table := cluster.Table("t")
		require.NoError(t, table.AddBuckets(3))
		locked := table.BucketOf([]byte("0"))
		locked.LockDisk(true)
		var text strings.Builder
		waiting := 0
		for id := range 200 {
			fmt.Fprintf(&text, "{\"id\":%d}\n", id)
			if table.BucketOf(fmt.Append(nil, id)) == locked {
				waiting++
			}
		}
		text.WriteString("{}\n")

		// The files as they are after a second are what a kill would leave.
		dir, crashed := t.TempDir(), t.TempDir()
		time.AfterFunc(time.Second, func() {
			assert.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
			locked.LockDisk(false)
		})
		_, _ = resume(t.Context(), t, client, dir, text.String())
		var saved struct{ Spans [][2]int }
		require.NoError(t, json.Unmarshal([]byte(contentOf(t, crashed, "load")), &saved))
		assert.NotEmpty(t, saved.Spans)
		letters := contentOf(t, crashed, "failed")
		require.NoError(t, os.WriteFile(filepath.Join(crashed, "failed"), []byte(letters+letters[:30]), 0o600))

		table.Reject(func(r *sluice.Record) bool { return string(r.Key) == "0" })
		summary, err := resume(t.Context(), t, client, crashed, text.String())
		assert.EqualError(t, err, "2 of 201 lines failed")
		assert.Equal(t, Summary{Applied: 199, Unknown: 1, Bad: 1}, summary, "the crashed run may have stored what is refused now")
		assert.Len(t, stored(cluster), 200+waiting-1)
		assert.Equal(t, []string{"201 bad {}", `1 unknown {"id":0}`}, kept(t, contentOf(t, crashed, "failed")))
	})
}

func TestLinesThatARunGivesUpOnAreSentByTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		const text = "{\"id\":1,\"n\":1}\n{\"id\":1,\"n\":2}\n"
		first, err := sluice.Open(t.Context(), cluster.Driver())
		require.NoError(t, err)
		cluster.Table("t").Bucket(0).LockDisk(true)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, func() {
			cancel()
			_ = first.Close(ctx)
		})
		dir := t.TempDir()
		_, err = resume(ctx, t, first, dir, text)
		assert.ErrorContains(t, err, "gave up on 2 records")

		cluster.Table("t").Bucket(0).LockDisk(false)
		summary, err := resume(t.Context(), t, client, dir, text)
		assert.NoError(t, err)
		assert.Equal(t, Summary{Applied: 2}, summary)
		assert.Equal(t, []string{`1={"id":1,"n":1}`, `1={"id":1,"n":2}`}, stored(cluster))
		assert.NoFileExists(t, filepath.Join(dir, "failed"))
	})
}

func TestLinesThatWaitedForRoomAtCtrlCAreSentByTheNextRun(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, cluster *embedded.Cluster) {
		text := strings.Repeat(`{"id":1,"pad":"`+strings.Repeat("x", 8<<10)+"\"}\n", 200)
		small, err := sluice.Open(t.Context(), cluster.Driver(), sluice.WithMemoryLimit(1<<20))
		require.NoError(t, err)
		defer func() { assert.NoError(t, small.Close(t.Context())) }()
		cluster.Table("t").Bucket(0).LockDisk(true)
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() {
			cancel(assert.AnError)
			synctest.Wait()
			cluster.Table("t").Bucket(0).LockDisk(false)
		})
		dir := t.TempDir()
		_, err = resume(ctx, t, small, dir, text)
		require.ErrorIs(t, err, assert.AnError)

		summary, err := resume(t.Context(), t, client, dir, text)
		assert.NoError(t, err)
		assert.Equal(t, Summary{Applied: 200}, summary)
		assert.Equal(t, 200, len(stored(cluster)))
	})
}

func TestRateSpreadsTheRecordsOverTime(t *testing.T) {
	inBubble(t, func(t *testing.T, client *sluice.Client, _ *embedded.Cluster) {
		start := time.Now()
		_, _, err := attempt(t, client, strings.Repeat("1\n", 51), Job{Rate: 10})
		require.NoError(t, err)
		assert.InDelta(t, 5, time.Since(start).Seconds(), 0.2)
	})
}
