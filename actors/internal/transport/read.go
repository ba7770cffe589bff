package transport

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// read is the reader's loop.
func (c *connection) read() (err error) {
	defer c.Guard.Recover(&err)
	var resp driver.Response
	inFlight := func(id int32) (*driver.Request, bool) {
		if r, oldest := c.find(id); r != nil {
			return &r.wire, oldest
		}
		return nil, false
	}
	for err == nil {
		clear(resp.Verdicts)
		resp = driver.Response{Verdicts: resp.Verdicts[:0]}
		err = c.conn.Read(inFlight, &resp)
		if err == nil {
			err = c.report(&resp)
		}
	}
	return err
}

// find returns the request in flight that has the id, or nil, and whether it is the oldest.
func (c *connection) find(id int32) (_ *request, oldest bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, r := range c.inFlight {
		if r.wire.ID == id {
			return r, i == 0
		}
	}
	return nil, false
}

// report passes an answer on. The dispatcher hears first, so that the holds
// of the node are in place before any bucket can offer its batch again.
func (c *connection) report(resp *driver.Response) error {
	r, _ := c.find(resp.ID)
	if r == nil {
		return fmt.Errorf("an answer to request %d, which is not in flight", resp.ID)
	}
	if want := max(len(r.written), 1); len(resp.Verdicts) != want {
		return fmt.Errorf("%d verdicts on %d batches", len(resp.Verdicts), want)
	}
	for i, a := range r.written {
		if err := normalize(&resp.Verdicts[i], a.Offer.Size.Records); err != nil {
			return err
		}
		a.Verdict.Verdict = resp.Verdicts[i]
	}
	c.Counters.RequestLatency.Observe(c.Clock.Now().Sub(r.writtenAt).Microseconds(), 1)
	answered := msg.Answered{Link: c.link, Request: r.Request, Written: true, Throttled: resp.Throttle.Wait > 0, TooLarge: resp.TooLarge}
	if r.Probe != nil {
		answered.ProbeVerdict = new(resp.Verdicts[0])
	}
	if resp.Throttle.Served {
		c.Counters.Throttled.Add(int64(min(max(resp.Throttle.Wait, 0), throttle.MaxWait)))
	} else {
		c.mutes.Mute(c.link.Node.ID, resp.Throttle.Wait)
	}

	c.mu.Lock()
	c.inFlight = slices.DeleteFunc(c.inFlight, func(other *request) bool { return other == r })
	if len(c.queue) > 0 {
		c.wake.Notify()
	}
	c.mu.Unlock()
	c.Dispatcher.Send(answered)
	for _, a := range r.written {
		a.Bucket.Send(&a.Verdict)
	}
	c.Counters.InFlight.Add(-1)
	return nil
}

var errUnexplained = errors.New("the server gave no reason")

// normalize puts a driver's verdict in the form that the engine relies on: every
// failure has a reason, and the verdict's own Answer sums up those of its records.
func normalize(v *driver.Verdict, records int) error {
	switch {
	case v.Answers != nil && len(v.Answers) != records:
		return fmt.Errorf("%d answers to %d records", len(v.Answers), records)
	case v.Answers != nil:
		v.Answer = sumUp(v.Answers)
	case v.Action == driver.Resend:
		v.Action = driver.Retry // Resending a whole batch at once would have nothing to show that it gets anywhere.
	}
	if v.Action != driver.Done && v.Err == nil {
		v.Err = errUnexplained
	}
	return nil
}

// sumUp returns Done if all answers are Done. Otherwise it returns Retry if any
// answer is Retry or none makes progress, and else one of the other failures.
func sumUp(answers []driver.Answer) driver.Answer {
	sum, progress := driver.Answer{Action: driver.Done, Outcome: messages.Applied}, false
	for i := range answers {
		a := &answers[i]
		progress = progress || a.Action != driver.Resend
		if a.Action == driver.Done {
			continue
		}
		if a.Err == nil {
			a.Err = errUnexplained
		}
		if sum.Action == driver.Done || sum.Action == driver.Resend || a.Action == driver.Retry {
			sum = driver.Answer{Action: a.Action, Outcome: a.Outcome, Err: a.Err}
		}
	}
	if !progress {
		for i := range answers {
			answers[i].Action = driver.Retry
		}
		sum.Action = driver.Retry
	}
	return sum
}
