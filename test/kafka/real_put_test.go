//go:build clusters && unix

package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPutWithACheckpointLosesNothingAndKeepsTheOrderThroughKills(t *testing.T) {
	t.Parallel()
	// At this rate the input lasts through all signals, even if a busy broker takes seconds to answer.
	const lines, keys, badEvery, rate = 60_000, 20, 97, 1000
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	broker, topic := realTopic(t, 4, nil)
	dir := t.TempDir()
	binary, input, checkpoint := filepath.Join(dir, "sluice"), filepath.Join(dir, "input.csv"), filepath.Join(dir, "load")
	output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "../../cmd/sluice").CombinedOutput()
	require.NoError(t, err, "%s", output)
	text, bad := []byte("key,n\n"), []int{}
	for n := 2; n < 2+lines; n++ { // n is the number of its line
		if text = fmt.Appendf(text, "%d,%d", n%keys, n); n%badEvery == 0 {
			text, bad = append(text, ",ragged"...), append(bad, n)
		}
		text = append(text, '\n')
	}
	require.NoError(t, os.WriteFile(input, text, 0o600))

	put := func(rate int) *exec.Cmd {
		return exec.CommandContext(ctx, binary, "put", "--target", "kafka://"+broker.Seeds()[0], "--table", topic,
			"--key", "key", "--rate", fmt.Sprint(rate), "--checkpoint", checkpoint, input)
	}
	watermark := func() int {
		var saved struct{ Watermark int }
		if content, err := os.ReadFile(checkpoint); err == nil {
			require.NoError(t, json.Unmarshal(content, &saved), "a checkpoint is never seen half written")
		}
		return saved.Watermark
	}
	// A kill may repeat what was stored above the checkpoint, and the other signals nothing.
	mayRepeat := map[int]int{}
	for round, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGHUP, syscall.SIGKILL, syscall.SIGINT, syscall.SIGKILL} {
		before, child := watermark(), put(rate)
		child.Stderr = t.Output()
		require.NoError(t, child.Start())
		require.Eventually(t, func() bool { return watermark() > before }, patience, 10*time.Millisecond)
		time.Sleep(time.Duration(round+1) * 70 * time.Millisecond) // The signal is to fall between two saves.
		require.NoError(t, child.Process.Signal(signal))
		if err := child.Wait(); signal != syscall.SIGKILL {
			require.EqualError(t, err, "exit status 1")
			continue
		}
		for n := watermark() + 2; n < 2+lines; n++ {
			mayRepeat[n]++
		}
	}
	for range 2 { // the second has nothing to send
		output, _ := put(0).Output()
		require.Equal(t, fmt.Sprintf("%d applied, 0 not applied, 0 unknown, %d bad\n", lines-len(bad), len(bad)), string(output))
	}

	stored, err := broker.Consume(ctx, topic)
	require.NoError(t, err)
	var newest, last [keys]int
	times := map[int]int{}
	for _, record := range stored {
		var row struct {
			N int `json:"n,string"`
		}
		require.NoError(t, json.Unmarshal(record.Value, &row))
		n, key := row.N, row.N%keys
		if times[n]++; times[n] == 1 {
			require.Greater(t, n, newest[key], "each key's records are first stored in order")
			newest[key] = n
		}
		last[key] = n
		require.LessOrEqual(t, times[n], 1+mayRepeat[n], "line %d", n)
	}
	require.Equal(t, lines-len(bad), len(times))
	require.Equal(t, newest, last, "each key ends with its last record")
	t.Logf("three kills repeated %d records", len(stored)-len(times))

	letters, err := os.ReadFile(checkpoint + ".failed.jsonl")
	require.NoError(t, err)
	var kept []int
	for line := range bytes.Lines(letters) {
		var letter struct{ Line int }
		require.NoError(t, json.Unmarshal(line, &letter))
		kept = append(kept, letter.Line)
	}
	require.Equal(t, bad, slices.Sorted(slices.Values(kept)), "each bad line has one letter")
}
