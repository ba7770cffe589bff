package scenario

import (
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
)

// A load describes the records of one sender.
type load struct {
	table string
	size  int
	// buckets take the records in turn. Without any, the records are keyless.
	buckets []int
	shed    bool
}

// A flow sends a load, from one goroutine at a time, and keeps what became of each record.
type flow struct {
	load
	run      *run
	workload *audit.Workload
	sent     int64
	ledger   audit.Ledger
	fates    []fate
}

type fate struct {
	sequence int64
	due      time.Time
	latency  time.Duration
	// bucket is where the record was meant to go, or where a keyless one went.
	bucket int
	err    error
}

func (r *run) flow(l load) *flow {
	f := &flow{load: l, run: r, workload: audit.NewWorkload(uint64(len(r.flows)), l.size)}
	f.workload.Keyless = l.buckets == nil
	r.flows = append(r.flows, f)
	return f
}

// span returns the numbers from 0 up to n, exclusive.
func span(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// steady sends open-loop: a record's latency counts from when it was due, even if the client held the sender up.
func (f *flow) steady(perSecond float64) (stop func()) {
	return f.run.every(0, time.Duration(float64(time.Second)/perSecond), f.send)
}

// sendFor sends steadily for a while, and waits for the results.
func (f *flow) sendFor(d time.Duration, perSecond float64) {
	stop := f.steady(perSecond)
	f.run.sleep(d)
	stop()
	f.drain()
}

func (f *flow) burst(records int) {
	for range records {
		f.send(time.Now())
	}
}

func (f *flow) send(due time.Time) {
	r := f.run
	r.mu.Lock()
	sequence := f.sent
	f.sent++
	r.meter.Offered++
	r.mu.Unlock()

	record := &sluice.Record{Table: f.table, Key: make([]byte, audit.KeySize), Value: make([]byte, f.size)}
	f.workload.Fill(audit.ID{Sequence: sequence}, record.Key, record.Value)
	if f.buckets == nil {
		record.Key = nil
	} else {
		record.Bucket = sluice.BucketNumber(f.buckets[sequence%int64(len(f.buckets))])
	}
	size := len(record.Key) + len(record.Value)
	var options []sluice.CallOption
	if f.shed {
		options = append(options, sluice.Shed())
	}
	err := r.sender.Send(r.ctx, record, func(result sluice.Result) {
		r.retain(-size)
		f.finish(sequence, due, result)
	}, options...)
	if err != nil {
		f.finish(sequence, due, sluice.Result{Record: record, Outcome: sluice.NotApplied, Err: err})
		return
	}
	r.retain(size)
}

func (f *flow) finish(sequence int64, due time.Time, result sluice.Result) {
	bucket, named := result.Record.Bucket.Number()
	if !named {
		bucket, _ = result.Bucket.Number()
	}
	latency := time.Since(due)
	f.run.mu.Lock()
	defer f.run.mu.Unlock()
	f.ledger.Enter(sequence, result.Outcome)
	f.fates = append(f.fates, fate{sequence: sequence, due: due, latency: latency, bucket: bucket, err: result.Err})
	f.run.count(result.Outcome, latency)
}

// count notes a result. The caller holds mu.
func (r *run) count(outcome sluice.Outcome, latency time.Duration) {
	r.meter.Finish(outcome, latency)
	r.phases[len(r.phases)-1].latencies.Add(latency)
}

func (r *run) retain(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unresolved += bytes
	r.peakUnresolved = max(r.peakUnresolved, r.unresolved)
}

// drain waits until all that the flow has sent so far has a result. It may go on sending meanwhile.
func (f *flow) drain() {
	f.run.mu.Lock()
	sent, awaited, seen := f.sent, f.sent, 0
	f.run.mu.Unlock()
	f.run.await(func() bool {
		f.run.mu.Lock()
		defer f.run.mu.Unlock()
		for ; seen < len(f.fates); seen++ {
			if f.fates[seen].sequence < sent {
				awaited--
			}
		}
		return awaited == 0
	})
}

// refused returns the fates of the records that were shed for lack of room.
func (f *flow) refused() []fate {
	return f.where(func(one fate) bool { return f.shed && errors.Is(one.err, sluice.ErrFull) })
}

// dueDuring returns the fates of the records that were due in a phase that has ended.
func (f *flow) dueDuring(p *phase) []fate {
	return f.where(func(one fate) bool { return p.covers(one.due) })
}

func (f *flow) where(keep func(fate) bool) []fate {
	f.run.mu.Lock()
	defer f.run.mu.Unlock()
	return filter(f.fates, keep)
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}
