package simulation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

const (
	// keyCount is small, so that keys repeat and their order matters.
	keyCount    = 16
	finalWorker = -1
	// A slow callback takes slowCallback, and all of a run's cannot take longer than slowestCallbacks.
	slowCallback     = 20 * time.Millisecond
	slowestCallbacks = time.Second
)

// poison starts a value that the tables reject.
var poison = []byte("poison")

func keyOf(n int) []byte { return fmt.Appendf(nil, "key%02d", n) }

// A worker is one goroutine that sends records through one entry point.
type worker struct {
	run  *run
	dice dice
	id   int
	// large is how rare large values are, and hasty how rare short deadlines. 0 is never.
	large, hasty int
	// flawless workers send no bad record, so that an ordered stream can get far.
	flawless bool
	ordered  bool
	// atomic workers make each burst one call.
	atomic bool
	// prompt workers take each result at once, so its time can be held against the deadline.
	prompt bool
}

func (r *run) newWorker(id int) *worker {
	d := r.dice.fork()
	return &worker{run: r, dice: d, id: id, large: pick(d, 0, 40, 6), hasty: pick(d, 0, 50, 4), flawless: d.oneIn(2)}
}

func (w *worker) work() {
	opts := pick(w.dice, nil, nil, []sluice.CallOption{sluice.Shed()})
	if w.atomic = w.dice.oneIn(4) || w.run.transactional && w.dice.oneIn(2); w.atomic {
		pick(w.dice, w.do, w.streamBatches)(append(opts, sluice.Atomic()))
		return
	}
	pick(w.dice, w.send, w.do, w.stream, w.streamBatches)(opts)
}

// bursts yields groups of records, with pauses between, until the trouble is over.
func (w *worker) bursts(yield func([]*sluice.Record) bool) {
	for time.Since(w.run.start) < troubleFor {
		time.Sleep(w.dice.upTo(pick(w.dice, 5*time.Millisecond, 60*time.Millisecond, 800*time.Millisecond)))
		burst := make([]*sluice.Record, pick(w.dice, 1, 1, 2, 5, 24))
		if w.atomic {
			w.makeCall(burst)
		} else {
			for i := range burst {
				burst[i] = w.drawRecord()
			}
		}
		if !yield(burst) {
			return
		}
	}
}

func (w *worker) drawRecord() *sluice.Record {
	d := w.dice
	table, op := pick(d, hashed, ranged), sluice.Put
	if d.oneIn(4) {
		op = pick(d, sluice.Get, sluice.Get, sluice.Delete, sluice.Increment)
	}
	if w.run.transactional && op != sluice.Get && (w.flawless || !d.oneIn(40)) {
		table = hashed
	}
	if op == sluice.Increment && table == hashed && w.flawless {
		op = sluice.Put
	}
	record := w.drawRecordOf(table, d.IntN(keyCount), op)
	w.drawCondition(record)
	return record
}

func (w *worker) drawRecordOf(table string, key int, op sluice.Op) *sluice.Record {
	d := w.dice
	size := 16 + d.IntN(200)
	if w.large > 0 && d.oneIn(w.large) {
		size = d.IntN(pick(d, 40<<10, 300<<10))
	}
	record := w.newRecord(table, key, op, size)
	if w.hasty > 0 && d.oneIn(w.hasty) {
		record.Deadline = time.Now().Add(d.upTo(pick(d, 20*time.Millisecond, 2*time.Second)))
	}
	if table == hashed {
		space := pick(d, "a", "a", "a", "b")
		if record.Fields = []sluice.Field{sluice.String(spaceField, space)}; w.run.spaced {
			entryOf(record).space = space
		}
		if op == sluice.Put && d.oneIn(10) {
			record.Key = nil
		}
	}
	if !w.flawless && d.oneIn(40) {
		w.spoil(record)
	}
	e := entryOf(record)
	e.table, e.key, e.deadline = record.Table, string(record.Key), record.Deadline
	return record
}

func (w *worker) spoil(record *sluice.Record) {
	switch w.dice.IntN(3) {
	case 0:
		copy(record.Value, poison)
	case 1:
		record.Table = "missing"
	default:
		record.Bucket = sluice.BucketNumber(1000)
	}
}

func (w *worker) newRecord(table string, key int, op sluice.Op, size int) *sluice.Record {
	e := &entry{worker: w, table: table, key: string(keyOf(key)), op: op, size: size}
	w.run.books.add(e)
	// The timestamp is the one thing that the server logs with every kind of write.
	record := &sluice.Record{Table: table, Key: keyOf(key), Op: op, Timestamp: time.UnixMilli(e.id), Tag: e}
	switch op {
	case sluice.Put:
		record.Value = valueOf(e.id, size)
	case sluice.Increment:
		record.Fields = []sluice.Field{sluice.Int64("count", 1)}
	default:
	}
	return record
}

// observe books a result, and then spoils the record, as its owner may.
func (w *worker) observe(result sluice.Result) {
	w.run.settle(entryOf(result.Record), result)
	clear(result.Record.Value)
	clear(result.Record.Key)
	*result.Record = sluice.Record{}
}

func (w *worker) send(opts []sluice.CallOption) {
	sluggish := w.dice.oneIn(3)
	for burst := range w.bursts {
		for _, record := range burst {
			e, done := w.run.books.offer(record), w.observe
			if sluggish && w.dice.oneIn(20) && w.run.books.slowCallbacks.Add(1) < int64(slowestCallbacks/slowCallback)-1 {
				done = func(result sluice.Result) {
					time.Sleep(slowCallback)
					w.observe(result)
				}
			}
			ctx, cancel := context.WithTimeout(context.Background(), w.dice.upTo(2*time.Second))
			if err := w.run.client.Send(ctx, record, done, opts...); err != nil {
				w.observe(sluice.Result{Record: record, Outcome: sluice.NotApplied, Err: err})
			} else {
				w.run.books.accept(e)
			}
			cancel()
		}
	}
}

func (w *worker) do(opts []sluice.CallOption) {
	for burst := range w.bursts {
		budget := 1 + w.dice.upTo(pick(w.dice, 30*time.Millisecond, 3*time.Second))
		ctx, cancel := context.WithTimeout(context.Background(), budget)
		if w.dice.oneIn(2) { // the same end, but one that the client cannot foresee
			cancel()
			ctx, cancel = context.WithCancel(context.Background())
			time.AfterFunc(budget, cancel)
		}
		for _, record := range burst {
			w.run.books.offer(record)
		}
		began := time.Now()
		for i, result := range w.run.client.Do(ctx, burst, opts...) {
			if result.Record != burst[i] {
				w.run.t.Errorf("result %d of Do is for another record", i)
			}
			w.observe(result)
		}
		if took := time.Since(began); took > budget {
			w.run.t.Errorf("Do took %v of a budget of %v", took, budget)
		}
		cancel()
	}
}

func (w *worker) stream(opts []sluice.CallOption) {
	in := make(chan *sluice.Record)
	ctx, opts, read := w.openStream(opts)
	out := w.run.client.Stream(ctx, in, opts...)
	var reading sync.WaitGroup
	reading.Go(func() {
		for result := range out {
			read(result)
		}
	})
	for burst := range w.bursts {
		for _, record := range burst {
			feed(ctx, w, in, record, record)
		}
	}
	close(in)
	reading.Wait()
}

func (w *worker) streamBatches(opts []sluice.CallOption) {
	in := make(chan []*sluice.Record)
	ctx, opts, read := w.openStream(opts)
	out := w.run.client.StreamBatches(ctx, in, opts...)
	var reading sync.WaitGroup
	reading.Go(func() {
		for results := range out {
			for _, result := range results {
				read(result)
			}
		}
	})
	for burst := range w.bursts {
		feed(ctx, w, in, burst, burst...)
	}
	close(in)
	reading.Wait()
}

// feed offers an item to a stream. Its records are owed results only if the stream takes it.
func feed[T any](ctx context.Context, w *worker, in chan<- T, item T, records ...*sluice.Record) {
	var entries []*entry
	for _, record := range records {
		entries = append(entries, w.run.books.offer(record))
	}
	select {
	case in <- item:
	case <-ctx.Done():
		w.run.books.retract(entries)
	}
}

// openStream draws a stream's context and options, and how its results are read.
func (w *worker) openStream(opts []sluice.CallOption) (context.Context, []sluice.CallOption, func(sluice.Result)) {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(pick(w.dice, 3*troubleFor, 3*troubleFor, w.dice.upTo(troubleFor)), cancel)
	if w.ordered = w.dice.oneIn(2); w.ordered {
		opts = append(opts, sluice.InOrder())
	}
	d, unreadFor := w.dice.fork(), pick(w.dice, 0, 0, 5*time.Second)
	w.prompt = unreadFor == 0 && !w.ordered
	var last int64
	var failed bool
	return ctx, opts, func(result sluice.Result) {
		if e := entryOf(result.Record); w.ordered && e.id < last {
			w.run.t.Errorf("an ordered stream gave %v after record %d", e, last)
		} else {
			last = e.id
		}
		if errors.Is(result.Err, sluice.ErrAborted) && (!failed && !w.atomic || result.Outcome != sluice.NotApplied) {
			w.run.t.Errorf("%v is wrongly aborted: %v", entryOf(result.Record), result.Err)
		}
		failed = failed || result.Err != nil
		if w.observe(result); unreadFor > 0 && d.oneIn(50) {
			time.Sleep(d.upTo(unreadFor))
		}
	}
}
