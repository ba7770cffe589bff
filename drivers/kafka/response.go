package kafka

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

// A decoder reads one Produce response. It allocates only for batches that were refused.
// Once the bytes run out the Reader yields zeros, so that is checked at the end.
type decoder struct {
	kbin.Reader
	*manifest
	verdicts []driver.Verdict
	hinted   bool
}

// decodeResponse adds to resp what it reads in body, which follows the correlation id in the answer to m.
func decodeResponse(body []byte, m *manifest, resp *driver.Response) error {
	d := decoder{Reader: kbin.Reader{Src: body}, manifest: m}
	earlier := len(resp.Verdicts)
	verdicts := slices.Grow(resp.Verdicts, len(m.entries))[:earlier+len(m.entries)]
	d.verdicts = verdicts[earlier:]

	d.firstTag() // of the header
	answers := 0
	for topics := d.count(); topics > 0 && d.Ok(); topics-- {
		topic := d.topic()
		for range d.count() {
			if err := d.partition(topic); err != nil {
				return fmt.Errorf("Produce: %w: %w", kafkawire.ErrMalformed, err)
			}
			answers++
		}
		d.firstTag()
	}
	throttle := kafkawire.ThrottleTime(d.Int32())
	if endpoints := d.firstTag(); d.hinted {
		d.completeHints(endpoints)
	}

	switch {
	case !d.Ok():
		return fmt.Errorf("Produce: %w: it is cut short", kafkawire.ErrMalformed)
	case answers != len(m.entries):
		return fmt.Errorf("Produce: %w: it has %d of %d partitions", kafkawire.ErrMalformed, answers, len(m.entries))
	}
	resp.ID, resp.Verdicts, resp.Throttle.Wait = m.id, verdicts, max(resp.Throttle.Wait, throttle)
	return nil
}

func (d *decoder) partition(topic string) error {
	from := address{topic, d.Int32()}
	i, asked := slices.BinarySearchFunc(d.entries, from, func(e entry, a address) int { return e.compare(a) })
	if !asked || d.entries[i].answered {
		return fmt.Errorf("partition %d is answered twice, or was not written to", from.partition)
	}
	entry := &d.entries[i]
	entry.answered = true

	code, offset := d.Int16(), d.Int64()
	d.Span(8 + 8) // the time of the append, and the log's first offset
	var answers []driver.Answer
	var message string
	if d.version.listsCulprits() {
		var err error
		if answers, err = d.culprits(code, entry.records); err != nil {
			return err
		}
		message = d.text()
	}
	leader := d.firstTag()

	verdict := &d.verdicts[entry.batch]
	if code == 0 {
		*verdict = driver.Stored(max(offset, -1))
		return nil
	}
	*verdict = verdictOn(code, message)
	verdict.Answers = answers
	if verdict.Evidence == driver.NotHere {
		d.hint(verdict, leader)
	}
	return nil
}

// culprits reads the list of the records that a batch was refused for. If there
// is one, it returns an answer for each record, so that nothing need be split.
func (d *decoder) culprits(code int16, records int32) (answers []driver.Answer, err error) {
	for range d.count() {
		index, message := d.Int32(), d.text()
		d.firstTag()
		if index < 0 || index >= records {
			return nil, fmt.Errorf("it blames record %d of %d", index, records)
		}
		if !blamesRecords(code) {
			continue
		}
		if answers == nil {
			bystander := driver.Answer{Action: driver.Resend, Outcome: messages.NotApplied, Err: errBystander}
			answers = slices.Repeat([]driver.Answer{bystander}, int(records))
		}
		if answers[index].Action == driver.Resend {
			answers[index] = driver.Refused(driver.Fail, verdictOn(code, message).Err).Answer
		}
	}
	return answers, nil
}

// hint notes the leader that a partition's answer names. Its address comes at the end of the response.
func (d *decoder) hint(verdict *driver.Verdict, tag []byte) {
	leader := kbin.Reader{Src: tag}
	if id, epoch := leader.Int32(), leader.Int32(); leader.Ok() && id >= 0 && epoch >= 0 {
		verdict.Hint.ID, verdict.HintVersion = strconv.Itoa(int(id)), locationVersion(epoch)
		d.hinted = true
	}
}

// completeHints gives each hint its address, and drops those that have none.
func (d *decoder) completeHints(tag []byte) {
	endpoints := decoder{Reader: kbin.Reader{Src: tag}, manifest: d.manifest}
	addrs := map[string]string{}
	for i := range d.verdicts {
		addrs[d.verdicts[i].Hint.ID] = ""
	}
	for n := endpoints.count(); n > 0 && endpoints.Ok(); n-- {
		node := brokerNode(endpoints.Int32(), endpoints.text(), endpoints.Int32())
		endpoints.text() // the rack
		endpoints.firstTag()
		if _, wanted := addrs[node.ID]; wanted && endpoints.Ok() {
			addrs[node.ID] = node.Addr
		}
	}
	for i := range d.verdicts {
		verdict := &d.verdicts[i]
		if addr := addrs[verdict.Hint.ID]; addr != "" {
			verdict.Evidence, verdict.Hint.Addr = driver.Moved, addr
		} else {
			verdict.Hint, verdict.HintVersion = driver.Node{}, 0
		}
	}
}

// count returns the length of an array, which is never more than the bytes that are left.
func (d *decoder) count() int32 {
	if d.version.flexible() {
		return d.CompactArrayLen()
	}
	return d.ArrayLen()
}

func (d *decoder) topic() string {
	if d.version.usesTopicIDs() {
		return kbin.UnsafeString(d.Span(topicIDSize))
	}
	return d.text()
}

// text returns a view of a string in the frame. A null one is empty.
func (d *decoder) text() string {
	var length int
	if d.version.flexible() {
		length = int(d.Uvarint()) - 1
	} else {
		length = int(d.Int16())
	}
	return kbin.UnsafeString(d.Span(max(length, 0)))
}

// firstTag reads a section of tagged fields, and returns that of tag 0, the only one in use.
func (d *decoder) firstTag() (field []byte) {
	if !d.version.flexible() {
		return nil
	}
	for n := d.Uvarint(); n > 0 && d.Ok(); n-- {
		if tag, value := d.Uvarint(), d.Span(int(d.Uvarint())); tag == 0 {
			field = value
		}
	}
	return field
}
