package transport

import (
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

const (
	// jobTime is the least work that is worth handing to another goroutine. The writer encodes a cheaper request itself.
	jobTime = 500 * time.Microsecond
	// minJobBytes is the size of a job until the connection knows how fast it encodes, and the least that it ever is.
	minJobBytes = 64 << 10
)

// jobBytes returns the size of the batches that take about jobTime to encode. Compression makes that a hundred times smaller.
func (c *connection) jobBytes() int { return max(int(c.bytesPerJob.Load()), minJobBytes) }

func (c *connection) isLarge(attempts []*msg.Attempt) bool { return bytesOf(attempts) >= c.jobBytes() }

func bytesOf(attempts []*msg.Attempt) (bytes int) {
	for _, a := range attempts {
		bytes += a.Offer.Size.Bytes
	}
	return bytes
}

// encodeAhead starts to encode a request before its turn, if MaxEncodedAhead has room for it.
func (c *connection) encodeAhead(r *request) {
	bytes := int64(bytesOf(r.Attempts))
	if taken := c.encodedAhead.Add(bytes); taken > c.MaxEncodedAhead {
		c.encodedAhead.Add(-bytes)
		return
	}
	r.aheadBytes = bytes
	c.encoders.add(c, r)
}

// A job is some batches of a request that one goroutine encodes.
type job struct {
	request  *request
	attempts []*msg.Attempt
}

// An encoderPool runs the jobs of all connections on at most GOMAXPROCS goroutines, which end when there are none.
type encoderPool struct {
	mu sync.Mutex
	// waiting is the connections that have jobs. They take turns, so that one node's backlog does not delay another node.
	waiting fifo.Queue[*connection]
	workers int
	running sync.WaitGroup
}

// add divides a request into jobs, which r.encoding counts.
func (p *encoderPool) add(c *connection, r *request) {
	limit := runtime.GOMAXPROCS(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.jobs.Len() == 0 {
		p.waiting.Push(c)
	}
	first, bytes, jobBytes := 0, 0, c.jobBytes()
	for i, a := range r.Attempts {
		bytes += a.Offer.Size.Bytes
		if bytes < jobBytes && i < len(r.Attempts)-1 {
			continue
		}
		r.encoding.Add(1)
		c.jobs.Push(job{r, r.Attempts[first : i+1]})
		first, bytes = i+1, 0
		if p.workers < limit {
			p.workers++
			p.running.Go(p.work)
		}
	}
}

func (p *encoderPool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.waiting.Len() > 0 {
		c := p.waiting.Pop()
		j := c.jobs.Pop()
		if c.jobs.Len() > 0 {
			p.waiting.Push(c)
		}
		p.mu.Unlock()
		c.encode(j)
		j.request.encoding.Done()
		p.mu.Lock()
	}
	p.workers--
}

// A recordList is the memory in which a batch's records are shown to the driver.
type recordList struct {
	records []*messages.Record
	stamps  []int64
}

var recordLists = sync.Pool{New: func() any { return new(recordList) }}

// encode has the driver encode the batches of a job that have been neither recalled nor refused.
func (c *connection) encode(j job) {
	list := recordLists.Get().(*recordList)
	defer recordLists.Put(list)
	if bytes := bytesOf(j.attempts); bytes >= minJobBytes {
		defer c.measure(bytes, c.Clock.Now())
	}
	for _, a := range j.attempts {
		if a.Verdict.Err != nil {
			continue
		}
		if lent := a.BeginEncoding(); !lent {
			continue
		}
		err := c.copyRecords(&a.Offer, list)
		if awaited := a.EndEncoding(j.request.aheadBytes == 0); awaited {
			a.Bucket.Send(msg.Encoded{Attempt: a})
			if a.Recalled() {
				a.Bucket.Send(msg.Returned{Attempt: a})
			}
		}
		if err == nil && !a.Recalled() {
			err = c.compress(&a.Offer.Batch)
		}
		if err != nil {
			a.Verdict.Verdict = driver.Refused(driver.Split, err)
		}
	}
}

// measure notes that so many bytes have been encoded since the start.
func (c *connection) measure(bytes int, start mono.Time) {
	if took := c.Clock.Now().Sub(start); took > 0 {
		c.bytesPerJob.Store((3*c.bytesPerJob.Load() + int64(bytes)*int64(jobTime)/int64(took)) / 4)
	}
}

func (c *connection) copyRecords(offer *msg.Offer, list *recordList) (err error) {
	defer c.Guard.Recover(&err)
	b := &offer.Batch
	list.records, list.stamps = offer.Records.AppendTo(list.records[:0], list.stamps[:0])
	b.Gets, b.Size, b.Buffer = c.link.ForGets(), offer.Size, driver.NewBuffer(offer.Size.Bytes)
	b.Records, b.Stamps = list.records, list.stamps
	err = c.conn.Encode(b)
	clear(b.Records)
	b.Records, b.Stamps, b.Encoded = nil, nil, len(b.Data)+len(b.Extra)
	return err
}

func (c *connection) compress(b *driver.Batch) (err error) {
	defer c.Guard.Recover(&err)
	return c.conn.Compress(b)
}
