package hbase

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// The names of this many columns, of up to this length, are shared among a connection's results.
const maxSharedNames, maxSharedName = 1024, 256

// A decoder reads MultiResponses.
type decoder struct {
	hbasewire.Decoder
	value column
	names map[string]string
	// puts is zero actions, which stand for a batch of puts.
	puts []action

	// block is the cells of the reply that have not been read yet. The rest is scratch space.
	block    hbasewire.Block
	cells    []hbasewire.Cell
	answered []bool
	name     []byte
	// Actions that fail together each carry the same stack trace, which is read once.
	failure   []byte
	exception *hbasewire.Exception
	verdict   driver.Verdict
}

func newDecoder(value column) decoder { return decoder{value: value, names: map[string]string{}} }

func (d *decoder) decode(reply hbasewire.Reply, batches []*driver.Batch, resp *driver.Response) error {
	const regionActionResult = 1
	resp.ID = reply.ID
	if reply.Exception != nil {
		refuseCall(reply.Exception, len(batches), resp)
		return nil
	}

	d.block = reply.Cells
	results := d.Open(reply.Body)
	for _, b := range batches {
		if !d.Require(results.Seek(regionActionResult), "a region has no result") {
			break
		}
		actions, noted := b.Notes.([]action)
		if !noted {
			d.puts = slices.Grow(d.puts, b.Size.Records)
			actions = d.puts[:b.Size.Records]
		}
		resp.Verdicts = append(resp.Verdicts, d.readRegion(results.Message(), actions))
	}
	d.Require(!results.Seek(regionActionResult) && len(d.block) == 0, "it has more than was asked for")
	d.block, d.failure = nil, nil
	clear(d.cells[:cap(d.cells)])
	return d.Err
}

// readRegion reads the fates of a batch's records, which come in any order.
func (d *decoder) readRegion(f hbasewire.Fields, actions []action) driver.Verdict {
	const resultOrException, regionException = 1, 2
	verdict := driver.Stored(-1)
	d.answered = slices.Grow(d.answered[:0], len(actions))[:len(actions)]
	clear(d.answered)
	for f.Next() {
		switch f.Number {
		case regionException:
			verdict = verdictOn(hbasewire.ReadException(f.Message()), ofRegion)
			d.Require(!slices.Contains(d.answered, true) && !f.Seek(resultOrException), "a region has both results and an exception")
			return verdict
		case resultOrException:
			d.readAction(f.Message(), actions, &verdict)
		}
	}
	d.Require(!slices.Contains(d.answered, false), "an action has no result")
	return verdict
}

func (d *decoder) readAction(f hbasewire.Fields, actions []action, batch *driver.Verdict) {
	const actionIndex, actionResult, actionException = 1, 2, 3
	var index uint64
	var succeeded, failed bool
	d.cells = d.cells[:0]
	for f.Next() {
		switch f.Number {
		case actionIndex:
			index = f.Uint()
		case actionResult:
			succeeded, d.cells = true, d.Result(d.cells, f.Message(), &d.block)
		case actionException:
			if failed = true; d.failure == nil || !bytes.Equal(f.Bytes(), d.failure) {
				d.failure, d.exception = f.Bytes(), hbasewire.ReadException(f.Message())
				d.verdict = verdictOn(d.exception, ofAction)
			}
		}
	}
	if !d.Require(index < uint64(len(actions)) && !d.answered[index] && succeeded != failed, "an action has other than one fate") {
		return
	}
	d.answered[index] = true
	if succeeded && len(d.cells) == 0 {
		return
	}

	// Only now is the batch's own answer not enough, which spares plain writes an allocation.
	if batch.Answers == nil {
		batch.Answers = slices.Repeat([]driver.Answer{batch.Answer}, len(actions))
	}
	if succeeded {
		d.fill(&batch.Answers[index], actions[index])
		return
	}
	verdict := refine(d.verdict, d.exception, actions, int(index))
	batch.Answers[index] = verdict.Answer
	if verdict.Signal.Reason != messages.ReasonNone && verdict.Signal.Wait >= batch.Signal.Wait {
		batch.Signal = verdict.Signal
	}
	if verdict.Evidence > batch.Evidence {
		batch.Evidence, batch.Hint, batch.HintVersion = verdict.Evidence, verdict.Hint, verdict.HintVersion
	}
}

// fill copies a row's cells into one allocation of its own, so that a caller who keeps it holds on to no other.
func (d *decoder) fill(answer *driver.Answer, a action) {
	size := 0
	for i := range d.cells {
		size += len(d.cells[i].Value)
	}
	values := make([]byte, 0, size)
	answer.Found = a.op == messages.Get
	for i := range d.cells {
		c := &d.cells[i]
		start := len(values)
		values = append(values, c.Value...)
		value := values[start:len(values):len(values)]
		if a.op != messages.Increment && string(c.Family) == d.value.family && string(c.Qualifier) == d.value.qualifier {
			answer.Value = value
			if !a.listsValue { // a caller who asks for a column by name looks for it by name
				continue
			}
		}
		field := messages.Bytes(d.nameOf(c), value)
		if a.op == messages.Increment && len(value) == 8 {
			field = messages.Int64(field.Name, int64(binary.BigEndian.Uint64(value)))
		}
		answer.Fields = append(slices.Grow(answer.Fields, len(d.cells)-i), field)
	}
}

func (d *decoder) nameOf(c *hbasewire.Cell) string {
	d.name = append(append(append(d.name[:0], c.Family...), ':'), c.Qualifier...)
	name, shared := d.names[string(d.name)]
	if !shared {
		if name = string(d.name); len(d.names) < maxSharedNames && len(name) <= maxSharedName {
			d.names[name] = name
		}
	}
	return name
}
