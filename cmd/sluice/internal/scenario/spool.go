package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/spool"
)

var spoolVolume = volume{rate: 250, size: 8 << 10}

var spooled = Scenario{
	Name:   "spool",
	volume: spoolVolume,
	setUp: func(v volume) string {
		return fmt.Sprintf("1 of 8 buckets rejects for 11 s; %v with keys, half of them for that bucket, a memory limit of 1 MiB, one stream into a spool, where applied means on disk", v)
	},
	tooLight: func(v volume) error {
		if v.bytes() < spoolVolume.bytes() {
			return fmt.Errorf("the backlog must reach ten times the memory limit, which takes a --rate of %.0f at this size", math.Ceil(spoolVolume.bytes()/float64(v.size)))
		}
		return nil
	},
	tables: map[string]embedded.TableConfig{"events": {Buckets: 8}},
	script: playSpooled,
}

func playSpooled(r *run) error {
	const limit, sick = smallestLimit, 7
	s, err := r.openSpool(sluice.WithMemoryLimit(limit))
	if err != nil {
		return err
	}
	events := r.flow(load{table: "events", size: r.size, buckets: []int{0, sick, 1, sick, 2, sick, 3, sick, 4, sick, 5, sick, 6, sick}})

	r.begin("before")
	stop := events.steady(r.rate)
	r.sleep(2 * calm)

	during := r.begin("during")
	lift := r.lockDisk("1 of 8 buckets rejects", r.cluster.Table("events").Bucket(sick).LockDisk)
	r.sleep(11 * time.Second)
	backlog := s.Stats().Spool.Backlog
	lift()

	after := r.begin("after")
	err = s.Flush(r.ctx)
	r.sleep(calm)
	stop()
	events.drain()
	if err := errors.Join(err, s.Flush(r.ctx)); err != nil && r.ctx.Err() == nil { // The time limit has a check of its own.
		return err
	}

	left := s.Stats().Spool
	r.check("backlog on disk when the fault ends", float64(backlog.Bytes), measure.AtLeast, 10*limit, "B")
	r.checkNone("records shed", int64(len(events.where(func(f fate) bool { return errors.Is(f.err, sluice.ErrFull) }))))
	r.checkThroughput(bystanders{"healthy buckets", events, span(sick), r.rate / 2}, during)
	r.checkNone("requests rejected after the fault", r.cluster.Counters().Rejected-after.from.server.Rejected)
	r.checkNone("records left in the spool", int64(left.Backlog.Records)+left.Refused)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkMemoryCharged(limit)
	return nil
}

// A spoolSender sends through one stream into a spool in a temporary directory.
type spoolSender struct {
	*spool.Spool
	dir     string
	records chan *sluice.Record
	reading sync.WaitGroup
}

// openSpool gives the script a spool instead of a client.
func (r *run) openSpool(opts ...sluice.Option) (*spoolSender, error) {
	dir, err := os.MkdirTemp("", "sluice-spool-")
	if err != nil {
		return nil, err
	}
	s := &spoolSender{dir: dir, records: make(chan *sluice.Record, 256)}
	if s.Spool, err = spool.Open(r.ctx, r.cluster.Driver(), spool.Config{Dir: dir}, opts...); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	results := s.Stream(context.WithoutCancel(r.ctx), s.records)
	s.reading.Go(func() {
		for result := range results {
			result.Record.Tag.(func(sluice.Result))(result)
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sender = s
	return s, nil
}

func (s *spoolSender) Send(ctx context.Context, r *sluice.Record, done func(sluice.Result), _ ...sluice.CallOption) error {
	r.Tag = done
	select {
	case s.records <- r:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *spoolSender) Close(ctx context.Context) error {
	close(s.records)
	err := s.Spool.Close(ctx)
	s.reading.Wait()
	return errors.Join(err, os.RemoveAll(s.dir))
}
