//go:build clusters

package kafka

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

const (
	// spoolChild is the variable that makes a test's process the one to be killed. It has a seed, a topic, a first number and a directory.
	spoolChild = "SLUICE_TEST_SPOOL_CHILD"
	// Each Add has one record of each key, and each process has a range of numbers.
	spoolKeys, numbersPerProcess = 20, 1_000_000
)

// addUntilKilled prints the first number of each Add that has returned.
func addUntilKilled(t *testing.T, args []string) {
	first, err := strconv.Atoi(args[2])
	require.NoError(t, err)
	s := openSpool(t, kafka.Config{Seeds: args[:1]}, args[3])
	for n := first; n < first+numbersPerProcess; n += spoolKeys {
		var records []*sluice.Record
		for key := range spoolKeys {
			records = append(records, &sluice.Record{Table: args[1], Key: keyOf(key), Value: []byte(strconv.Itoa(n + key))})
		}
		require.NoError(t, s.Add(t.Context(), records...))
		fmt.Println(n)
		time.Sleep(time.Millisecond)
	}
}

func TestASpoolLosesNothingAndKeepsTheOrderThroughKills(t *testing.T) {
	if args := os.Getenv(spoolChild); args != "" {
		addUntilKilled(t, strings.SplitN(args, " ", 4))
		return
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	broker, topic := realTopic(t, 4, nil)
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var accepted []int
	for round := range 10 {
		child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %d %s", spoolChild, broker.Seeds()[0], topic, round*numbersPerProcess, dir))
		child.Stderr = os.Stderr
		output, err := child.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, child.Start())
		killAt := len(accepted) + 1 + random.IntN(200)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			n, err := strconv.Atoi(lines.Text())
			require.NoError(t, err)
			if accepted = append(accepted, n); len(accepted) == killAt {
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond) // The kill is to meet any part of an Add.
				require.NoError(t, child.Process.Kill())
			}
		}
		require.ErrorContains(t, child.Wait(), "killed")
	}
	s := openSpool(t, kafka.Config{Seeds: broker.Seeds()}, dir)
	left := s.Stats().Spool.Backlog.Records
	require.NoError(t, s.Flush(ctx))

	stored, err := broker.Consume(ctx, topic)
	require.NoError(t, err)
	var newest, last [spoolKeys]int
	seen, perAdd := map[int]bool{}, map[int]int{}
	for _, record := range stored {
		n, err := strconv.Atoi(string(record.Value))
		require.NoError(t, err)
		key := n % spoolKeys
		if last[key] = n; !seen[n] {
			require.GreaterOrEqual(t, n, newest[key], "each key's records are first stored in order")
			seen[n], newest[key] = true, n
			perAdd[n-key]++
		}
	}
	require.Equal(t, newest, last, "each key ends with its last record")
	for _, first := range accepted {
		require.Contains(t, perAdd, first, "an accepted Add is stored")
	}
	for first, count := range perAdd {
		require.Equal(t, spoolKeys, count, "the Add from %d on is all or none", first)
	}
	t.Logf("%d records, %d left by the last kill, %d repeated", len(seen), left, len(stored)-len(seen))
}

func TestAWrongPasswordOnlyPausesASpool(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	broker, topic := realTopic(t, 1, nil)
	var current atomic.Value
	current.Store("mistyped")
	s := openSpool(t, kafka.Config{Seeds: broker.ListenerSeeds("SASL"), SASL: plain.Plain(func(context.Context) (plain.Auth, error) {
		return plain.Auth{User: user, Pass: current.Load().(string)}, nil
	})}, t.TempDir())
	require.NoError(t, s.Add(ctx, &sluice.Record{Table: topic, Value: []byte("kept")}))
	requirePaused(t, s, "Invalid username or password")
	require.NotContains(t, s.Stats().Spool.Tables[0].Paused, "mistyped")

	current.Store(password)
	require.NoError(t, s.Flush(ctx))
	stored := consume(t, broker.Seeds(), topic)
	require.Len(t, stored, 1)
	require.EqualValues(t, "kept", stored[0].Value)
}
