package embedded

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	m "github.com/sluice/sluice/messages"
)

func TestEachRefusalHasItsSignalAndStoresNothingUntilHealed(t *testing.T) {
	isB := func(r *m.Record) bool { return string(r.Key) == "b" }
	pressed := m.Signal{Reason: m.ReasonPressure, Pressure: 1}
	for name, c := range map[string]struct {
		fault  func(*rig)
		action driver.Action
		signal m.Signal
	}{
		"node disk":   {func(r *rig) { r.node.LockDisk(true) }, driver.Retry, m.Signal{Reason: m.ReasonDisk, Scope: m.ScopeNode}},
		"call queue":  {func(r *rig) { r.node.FillQueue(true) }, driver.Retry, m.Signal{Reason: m.ReasonBusy, Scope: m.ScopeNode}},
		"bucket disk": {func(r *rig) { r.bucket.LockDisk(true) }, driver.Retry, m.Signal{Reason: m.ReasonDisk}},
		"busy":        {func(r *rig) { r.bucket.SetBusy(true) }, driver.Retry, m.Signal{Reason: m.ReasonBusy}},
		"unavailable": {func(r *rig) { r.bucket.SetUnavailable(true) }, driver.Retry, m.Signal{Reason: m.ReasonUnavailable}},
		"pressure":    {func(r *rig) { r.bucket.SetPressure(1) }, driver.Retry, pressed},
		"press above": {func(r *rig) { r.bucket.PressAbove(20) }, driver.Retry, pressed},
		"table quota": {func(r *rig) { r.table.SetQuota(10) }, driver.Retry, m.Signal{Reason: m.ReasonQuota, Scope: m.ScopeTable, Wait: time.Second}},
		"offline":     {func(r *rig) { r.bucket.Move(nil) }, driver.Retry, m.Signal{}},
		"batch limit": {func(r *rig) { r.table.LimitBatches(20) }, driver.Split, m.Signal{}},
		"invalid":     {func(r *rig) { r.table.Reject(isB) }, driver.Split, m.Signal{}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, TableConfig{}, func(r *rig) {
				c.fault(r)
				v := r.do(put("a"), put("b"))
				require.Equal(r, []any{c.action, m.NotApplied, c.signal}, []any{v.Action, v.Outcome, v.Signal})
				counted := r.cluster.Counters()
				require.EqualValues(r, []int64{1, 0}, []int64{counted.Rejected, counted.Stored})
				require.NoError(r, r.cluster.Heal())
				require.Equal(r, driver.Stored(0), r.do(put("a"), put("b")))
			})
		})
	}
}

func TestALockedNodeRejectsProbesButAnswersGets(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		r.bucket.SetPressure(0.5)
		require.Equal(r, m.Signal{Reason: m.ReasonPressure, Pressure: 0.5}, r.do(put("k")).Signal)
		r.node.LockDisk(true)
		require.Equal(r, m.ReasonDisk, r.do().Signal.Reason)
		require.True(r, r.do(op(m.Get, "k")).Answers[0].Found)
		r.node.LockDisk(false)
		require.Equal(r, driver.Done, r.do().Action)
		require.EqualValues(r, 2, r.node.Counters().Probes)
	})
}

func TestARangedTableRejectsAnInvalidRecordAlone(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		r.table.Reject(func(r *m.Record) bool { return string(r.Key) == "b" })
		require.Equal(r, driver.Fail, r.do(put("a"), put("b"), put("c")).Answers[1].Action)
		require.Equal(r, []string{"a", "c"}, r.stored())
	})
}

func TestANewServerAnswersAtOnceAndThenMutes(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		start := time.Now()
		r.node.SetQuota(Quota{BytesPerSecond: 6})
		r.send(put("a")) // 18 bytes
		require.Equal(r, driver.Throttle{Wait: 3 * time.Second}, r.read().Throttle)
		require.Zero(r, time.Since(start))
		time.Sleep(time.Second)
		r.do()
		require.Equal(r, 3*time.Second, time.Since(start))
		r.do()
		require.EqualValues(r, 1, r.node.Counters().WhileThrottled)
	})
}

func TestAnOldServerDelaysItsAnswer(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		start := time.Now()
		r.node.SetQuota(Quota{DelayAnswers: true})
		r.node.ThrottleNext(time.Minute)
		r.send(put("a"))
		require.Equal(r, driver.Throttle{Wait: time.Minute, Served: true}, r.read().Throttle)
		r.do()
		require.Equal(r, time.Minute, time.Since(start))
	})
}

func TestAFrozenOrSlowNodeStallsWrites(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		large, start := &m.Record{Value: make([]byte, 1<<20)}, time.Now()
		r.node.Freeze(true)
		time.AfterFunc(time.Hour, func() { r.node.Freeze(false) })
		r.send(large)
		require.Equal(r, time.Hour, time.Since(start))
		r.read()
		r.node.LimitBandwidth(1 << 18)
		r.do(large)
		require.InDelta(r, 4, (time.Since(start) - time.Hour).Seconds(), 0.1)
	})
}

func TestAnswersCanBeLostAndReordered(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		r.bucket.LoseAnswers(1)
		r.send(put("a"))
		synctest.Wait()
		require.Contains(r, r.events[len(r.events)-1].String(), `write ["t"/0 #0.0, 1 records, 18 B: ok], answer lost`)
		r.node.DelayAnswers(time.Second, time.Millisecond)
		r.send(put("a"))
		r.send(put("a"))
		require.Equal(r, []int32{3, 2}, []int32{r.read().ID, r.read().ID})
		require.Equal(r, []string{"a"}, r.stored())
	})
}

func TestSequencesMoveWithTheirBucket(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		r.do(put("a"))
		r.bucket.MoveWithHint(r.cluster.Node(1))
		v, at := r.do(put("b")), r.locate("").Locations[0]
		require.Equal(r, []any{driver.Moved, at.Node, at.Version}, []any{v.Evidence, v.Hint, v.HintVersion})
		r.aim("")
		r.next.Sequence = 0
		require.Equal(r, driver.Stored(0), r.do(put("a")))
	})
}

func TestADeadNodeRefusesDialsAndComesBackElsewhere(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		old := r.locate("").Locations[0].Node
		r.node.Kill()
		_, err := r.conn.Receive()
		require.Error(r, err)
		_, err = r.remote.Dial(r.Context(), old)
		require.ErrorIs(r, err, syscall.ECONNREFUSED)
		require.NoError(r, r.node.ReviveElsewhere())
		require.NotEqual(r, old.Addr, r.locate("").Locations[0].Node.Addr)
		r.aim("")
		require.Equal(r, driver.Stored(0), r.do(put("a")))
		r.node.Evacuate()
		require.Equal(r, "1", r.locate("").Locations[0].Node.ID)
	})
}
