package kafkasim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/kafkatest"
)

// A log is all that one topic held in one cluster, from its creation to its end.
type log struct {
	cluster *cluster
	topic   string
	records []kafkatest.Stored
}

func (c *cluster) read(topic string) log { return log{c, topic, c.Log(topic)} }

// A sighting is a stored copy of a record.
type sighting struct {
	log *log
	kafkatest.Stored
}

func (s sighting) String() string {
	return fmt.Sprintf("%s-%d@%d of %s", s.log.topic, s.Partition, s.Offset, s.log.cluster.id)
}

// audit holds every result against the logs, once all is quiet.
func (r *run) audit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.readLogs()
	problems := slices.Concat(r.checkOrder(seen), r.checkOrderedStreams(seen))
	for _, e := range r.entries {
		if err := r.check(e, seen[e.id]); err != nil {
			problems = append(problems, fmt.Errorf("%v, stored at %v: %w", e, seen[e.id], err))
		}
	}
	if len(problems) > 0 {
		r.t.Errorf("%d problems, such as:\n%v", len(problems), errors.Join(problems[:min(len(problems), 5)]...))
	}
}

// readLogs returns the sightings of each entry, the oldest topic's first.
func (r *run) readLogs() [][]sighting {
	for _, topic := range topics {
		if r.logs = append(r.logs, r.home.read(topic)); r.foreign != nil {
			r.logs = append(r.logs, r.foreign.read(topic))
		}
	}
	seen := make([][]sighting, len(r.entries))
	for i := range r.logs {
		for _, stored := range r.logs[i].records {
			var id int
			if _, err := fmt.Sscanf(fmt.Sprintf("%.12s", stored.Value), "%d", &id); err != nil || id >= len(seen) {
				r.t.Errorf("nobody sent %.20q", stored.Value)
				continue
			}
			seen[id] = append(seen[id], sighting{&r.logs[i], stored})
		}
	}
	return seen
}

func (r *run) check(e *entry, seen []sighting) error {
	if len(e.results) != 1 {
		return fmt.Errorf("it has %d results", len(e.results))
	}
	for i, s := range seen {
		// A repeat may reach a re-created topic, whose broker cannot know that the old one had the batch.
		if i > 0 && (s.log == seen[i-1].log || s.log.cluster != seen[0].log.cluster || !r.effects.has(recreates)) {
			return errors.New("it is stored twice")
		}
		if err := r.checkCopy(e, s); err != nil {
			return err
		}
	}
	result := e.results[0]
	reported := func(s sighting) bool {
		return sluice.BucketNumber(int(s.Partition)) == result.Bucket && s.Offset == result.Offset
	}
	switch applied := result.Outcome == sluice.Applied; {
	case applied != (result.Err == nil) || sluice.Retriable(result.Err) && result.Outcome != sluice.NotApplied:
		return fmt.Errorf("its outcome is %v, with the error %w", result.Outcome, result.Err)
	case applied && !slices.ContainsFunc(seen, reported):
		return fmt.Errorf("it was reported applied in partition %v at offset %d", result.Bucket, result.Offset)
	case result.Outcome == sluice.NotApplied && len(seen) > 0:
		return fmt.Errorf("it was reported not applied: %w", result.Err)
	case !applied && !r.mayFail(e):
		return fmt.Errorf("it had no reason to fail: %w", result.Err)
	}
	return nil
}

func (r *run) checkCopy(e *entry, s sighting) error {
	want, got := e.at.UnixMilli(), s.Timestamp.UnixMilli()
	if !e.sent.Timestamp.IsZero() {
		want = e.sent.Timestamp.UnixMilli()
	} else if e.sender.streams { // a stream may accept a record some time after it was offered
		want = max(want, got)
	}
	switch {
	case s.log.cluster == r.foreign:
		return errors.New("it went to the wrong cluster")
	case s.log.topic != e.sent.Table || !bytes.Equal(s.Key, e.sent.Key) || !bytes.Equal(s.Value, e.sent.Value):
		return errors.New("it is stored with other content")
	case got != want:
		return fmt.Errorf("its timestamp is %d ms late", got-want)
	}
	return nil
}

// mayFail reports whether the run gives a reason for a record's failure.
func (r *run) mayFail(e *entry) bool {
	switch err := e.results[0].Err; {
	case e.last:
		return false
	case errors.Is(err, sluice.ErrAborted):
		return e.sender.ordered
	case errors.Is(err, context.DeadlineExceeded) && (!e.sent.Deadline.IsZero() || r.deliveryTimeout != ample):
		return true
	case errors.Is(err, sluice.ErrNoSuchTable):
		return r.effects.has(hides) && r.effects.has(silences|delays|strays)
	case e.resolved.Sub(e.at) >= ample:
		return false
	}
	// A bad record can leave the others of its batch in doubt, if an earlier attempt had no clear answer.
	return e.bad || r.effects.has(fails) || r.badRecords && e.results[0].Outcome == sluice.Unknown
}

// checkOrder checks that each partition has each sender's applied records in the order in which they were sent.
func (r *run) checkOrder(seen [][]sighting) (problems []error) {
	type lane struct {
		sender    *sender
		log       *log
		partition int32
		key       string
	}
	latest := map[lane]sighting{}
	for _, e := range r.entries {
		if len(e.results) == 0 || e.results[0].Outcome != sluice.Applied || len(seen[e.id]) == 0 {
			continue
		}
		s := seen[e.id][len(seen[e.id])-1]
		in := lane{sender: e.sender, log: s.log, partition: s.Partition}
		// A new topic's partition may inherit from several old ones, so only a key's records keep their order.
		if r.effects.has(replaces) {
			if in.key = string(e.sent.Key); e.sent.Key == nil || r.effects.has(grows) {
				continue
			}
		}
		if earlier, found := latest[in]; found && earlier.Offset > s.Offset {
			problems = append(problems, fmt.Errorf("%v at %v has overtaken the record at %v", e, s, earlier))
		}
		latest[in] = s
	}
	return problems
}

// checkOrderedStreams checks that they stored no record without the earlier ones of its key.
func (r *run) checkOrderedStreams(seen [][]sighting) (problems []error) {
	type lane struct {
		sender     *sender
		topic, key string
	}
	missing := map[lane]*entry{}
	for _, e := range r.entries {
		switch in := (lane{e.sender, e.sent.Table, string(e.sent.Key)}); {
		case !e.sender.ordered || e.sent.Key == nil:
		case len(seen[e.id]) == 0:
			missing[in] = e
		case missing[in] != nil:
			problems = append(problems, fmt.Errorf("%v of an ordered stream is stored without %v", e, missing[in]))
		}
	}
	return problems
}
