package batching_test

import (
	"errors"
	"flag"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

func TestMain(m *testing.M) {
	// The command line may give others.
	_ = errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.steps", "150"), flag.Set("rapid.checks", "300"))
	os.Exit(m.Run())
}

var errServer = errors.New("the server says no")

// An attempt is a batch as it left, with its records reduced to their numbers.
type attempt struct {
	batch    *batching.Batch
	identity driver.Identity
	sequence int32
	records  []int
	// verdict is nil until the server has seen the attempt.
	verdict *driver.Verdict
}

// A server is the model: a log that recognises its last batches by their first and last numbers alone.
type server struct {
	sequence driver.Sequence
	log      []int
	epoch    int16
	next     int32
	recent   []stored
}

type stored struct {
	sequence        int32
	records, offset int
}

const window = 3

func (s *server) append(a *attempt) driver.Verdict {
	if a.identity.Epoch > s.epoch && a.sequence == 0 {
		s.epoch, s.next, s.recent = a.identity.Epoch, 0, nil
	}
	if i := slices.IndexFunc(s.recent, func(old stored) bool {
		return old.sequence == a.sequence && (s.sequence == driver.PerBatch || old.records == len(a.records))
	}); i >= 0 && a.identity.Epoch == s.epoch {
		return driver.Stored(int64(s.recent[i].offset))
	}
	if a.identity.Epoch != s.epoch || a.sequence != s.next {
		return driver.Refused(driver.OutOfSequence, errServer)
	}
	offset := len(s.log)
	s.log, s.recent = append(s.log, a.records...), append(s.recent[max(len(s.recent)-window+1, 0):], stored{a.sequence, len(a.records), offset})
	if s.next++; s.sequence == driver.PerRecord {
		s.next = a.sequence + int32(len(a.records))
	}
	return driver.Stored(int64(offset))
}

// A world is a queue, a server, and a network that delays, reorders and loses.
type world struct {
	queue  batching.Queue
	server server
	epoch  *memory.Epoch
	now    mono.Time
	// flying attempts await a verdict. Strays have had one, but may still reach the server.
	flying, strays []*attempt
	fates          []*batching.Resolution
}

type resolver func(*batching.Batch, batching.Resolution)

func (r resolver) Resolve(b *batching.Batch, resolution batching.Resolution) { r(b, resolution) }

func number(e *batching.Entry) int { return int(e.Record.Timestamp.Unix()) }

func (w *world) resolve(t *rapid.T) func(*batching.Batch, batching.Resolution) {
	return func(b *batching.Batch, fate batching.Resolution) {
		for i := range b.Entries {
			if e := &b.Entries[i]; !e.Flags.Has(batching.Retained) {
				require.Nil(t, w.fates[number(e)], "a second fate")
				own := fate
				own.Offset += int64(i)
				w.fates[number(e)], *e.Record = &own, messages.Record{} // the owner may reuse it
			}
		}
		b.Recycle()
	}
}

func (w *world) add(t *rapid.T) {
	var line batching.List
	for range rapid.IntRange(1, 5).Draw(t, "records") {
		e := batching.Entry{Record: &messages.Record{Timestamp: time.Unix(int64(len(w.fates)), 0)}, Epoch: w.epoch, Size: 1, Deadline: mono.Never}
		if rapid.IntRange(0, 3).Draw(t, "patience") == 0 {
			e.Deadline = w.now + mono.Time(rapid.IntRange(1, 3).Draw(t, "deadline"))
		}
		line.Append(&batching.Header{}, &e, driver.Size{Bytes: 3, Records: 3}, 1, w.now)
		w.fates = append(w.fates, nil)
	}
	w.queue.Join(line)
}

func (w *world) take() bool {
	if spent, needs := w.queue.NeedsProducerID(); needs {
		w.queue.SetProducerID(driver.Identity{Epoch: spent.Epoch + 1, Valid: true})
	}
	b := w.queue.Take(w.now, driver.Size{Bytes: math.MaxInt, Records: math.MaxInt}, nil)
	if b == nil {
		return false
	}
	a := &attempt{batch: b, identity: b.Identity, sequence: b.Sequence}
	for i := range b.Entries {
		a.records = append(a.records, number(&b.Entries[i]))
	}
	w.flying = append(w.flying, a)
	return true
}

func remove(t *rapid.T, attempts *[]*attempt) *attempt {
	i := rapid.IntRange(0, len(*attempts)-1).Draw(t, "attempt")
	a := (*attempts)[i]
	*attempts = slices.Delete(*attempts, i, i+1)
	return a
}

func (w *world) arrive(t *rapid.T) {
	i := slices.IndexFunc(w.flying, func(a *attempt) bool { return a.verdict == nil })
	if i < 0 {
		return
	}
	action := rapid.SampledFrom([]driver.Action{driver.Done, driver.Done, driver.Done, driver.Retry, driver.Split, driver.Fail}).Draw(t, "action")
	if w.flying[i].verdict = new(driver.Refused(action, errServer)); action == driver.Done {
		*w.flying[i].verdict = w.server.append(w.flying[i])
	}
}

func (w *world) answer(t *rapid.T) {
	if len(w.flying) == 0 {
		return
	}
	a := remove(t, &w.flying)
	if rapid.IntRange(0, 3).Draw(t, "luck") == 0 {
		if a.verdict == nil {
			w.strays = append(w.strays, a)
		}
		a.verdict = new(driver.Doubtful(driver.Retry, errServer))
	}
	w.queue.ApplyVerdict(w.now, a.batch, a.verdict) // nil if it never left
}

func (w *world) stray(t *rapid.T) {
	if len(w.strays) > 0 {
		w.server.append(remove(t, &w.strays))
	}
}

// calm lets everything through, which must empty the queue.
func (w *world) calm(t *rapid.T) {
	for steps := 0; len(w.flying) > 0 || w.take(); steps++ {
		require.Less(t, steps, 10*len(w.fates)+10, "the queue makes no progress")
		a := w.flying[0]
		if w.flying = w.flying[1:]; a.verdict == nil {
			a.verdict = new(w.server.append(a))
		}
		w.queue.ApplyVerdict(w.now, a.batch, a.verdict)
	}
	require.Zero(t, w.queue.Backlog().Records)
	for _, a := range w.strays {
		w.server.append(a)
	}
}

func TestEveryEntryMeetsOneTrueFateWhateverTheNetworkDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sequence := rapid.SampledFrom([]driver.Sequence{driver.PerRecord, driver.PerBatch}).Draw(t, "sequence")
		w := &world{server: server{sequence: sequence}, epoch: memory.NewEpochs().Join(1), now: 1}
		w.queue = batching.NewQueue(batching.Rules{
			Traits:     driver.Traits{Sequence: sequence, Window: window, BatchBytes: 4, BatchRecords: 4},
			MaxRetries: rapid.SampledFrom([]int{0, 2, math.MaxInt}).Draw(t, "retries"),
		}, resolver(w.resolve(t)))
		t.Repeat(map[string]func(*rapid.T){
			"add":      w.add,
			"take":     func(*rapid.T) { w.take() },
			"pipeline": func(*rapid.T) { w.take(); w.take() },
			"arrive":   w.arrive,
			"answer":   w.answer,
			"stray":    w.stray,
			"expire":   func(*rapid.T) { w.now++; w.queue.Withdraw(batching.Expired(w.now)) },
			"":         func(t *rapid.T) { require.LessOrEqual(t, len(w.flying), window) },
		})
		w.calm(t)

		log, last := w.server.log, int64(-1)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(log))), len(log), "a duplicate in %v", log)
		for n, fate := range w.fates {
			require.NotNil(t, fate, "record %d has no fate", n)
			switch fate.Outcome {
			case messages.Applied:
				require.EqualValues(t, slices.Index(log, n), fate.Offset, "record %d in %v", n, log)
				require.Greater(t, fate.Offset, last, "record %d is out of order in %v", n, log)
				last = fate.Offset
			case messages.NotApplied:
				require.NotContains(t, log, n)
			case messages.Unknown:
			}
		}
	})
}
