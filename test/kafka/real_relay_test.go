//go:build clusters

package kafka

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice"
)

func TestTheRelayCopiesExactlyOnceThroughKillsAndARebalance(t *testing.T) {
	t.Parallel()
	const partitions, keys = 4, 16
	broker, from := realTopic(t, partitions, nil)
	_, to := realTopic(t, partitions, nil)
	group, admin, program := newName(), adminOf(t, broker.Seeds()), filepath.Join(t.TempDir(), "relay")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../examples/relay").CombinedOutput()
	require.NoError(t, err, "%s", output)

	start := func(id string) *exec.Cmd {
		relay := exec.CommandContext(t.Context(), program, "-kafka", broker.Seeds()[0], "-from", from, "-to", to, "-group", group, "-id", group+id)
		relay.Stderr = os.Stderr
		require.NoError(t, relay.Start())
		t.Cleanup(func() { _ = relay.Wait() }) // The end of the test's context kills it.
		return relay
	}
	committed := func() (sum int64) {
		offsets, _ := admin.FetchOffsets(t.Context(), group) // There are none before the group has a coordinator.
		offsets.Each(func(o kadm.OffsetResponse) { sum += max(o.At, 0) })
		return sum
	}

	// The source is written all the while, so that each kill and the rebalance meet slices under way.
	var written atomic.Int64
	var enough atomic.Bool
	source, sourceDone := open(t, broker.Seeds()), make(chan struct{})
	stopSource := func() {
		enough.Store(true)
		<-sourceDone
	}
	defer stopSource()
	go func() {
		defer close(sourceDone)
		for n := 0; !enough.Load(); n++ {
			assert.NoError(t, source.Send(t.Context(), &sluice.Record{Table: from, Key: keyOf(n % keys), Value: []byte(strconv.Itoa(n))}, nil))
			written.Add(1)
			time.Sleep(time.Millisecond)
		}
	}()
	catchUp := func() {
		target := written.Load()
		eventually(t, "the relays have caught up", func() bool { return committed() >= max(target, 1) })
	}
	killAndRestart := func(relay *exec.Cmd, id string) *exec.Cmd {
		catchUp()
		require.NoError(t, relay.Process.Kill())
		require.Error(t, relay.Wait())
		return start(id)
	}

	first := killAndRestart(killAndRestart(start("a"), "a"), "a")
	catchUp()
	second := start("b")
	eventually(t, "the relays share the partitions", func() bool {
		groups, err := admin.DescribeGroups(t.Context(), group)
		return err == nil && groups[group].State == "Stable" && len(groups[group].Members) == 2
	})
	second = killAndRestart(second, "b")
	catchUp()
	stopSource()
	require.NoError(t, source.Flush(t.Context()))
	catchUp()
	for _, relay := range []*exec.Cmd{first, second} {
		require.NoError(t, relay.Process.Signal(syscall.SIGTERM))
		require.NoError(t, relay.Wait())
	}

	copies, err := broker.ConsumeCommitted(t.Context(), to)
	require.NoError(t, err)
	require.EqualValues(t, written.Load(), len(copies))
	var seen [keys]int
	for _, record := range copies {
		n, err := strconv.Atoi(string(record.Value))
		require.NoError(t, err)
		require.Equal(t, seen[n%keys], n/keys, "each key's records come once and in order")
		seen[n%keys]++
	}
	t.Logf("%d records copied", len(copies))
}
