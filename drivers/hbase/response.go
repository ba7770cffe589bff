package hbase

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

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
	results  []hbasewire.Field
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
	for result := range d.Open(reply.Body).Select(regionActionResult) {
		if len(batches) == 0 {
			d.Fail("it has more regions than were asked for")
			break
		}
		var verdict driver.Verdict
		switch notes := batches[0].Notes.(type) {
		case *mixedNotes:
			if d.results = append(d.results, result); len(d.results) < notes.regionActions() {
				continue
			}
			verdict, d.results = d.readMixed(d.results, notes), nil
		case []action:
			verdict = d.readRegion(result, notes)
		default:
			d.puts = slices.Grow(d.puts, batches[0].Size.Records)
			verdict = d.readRegion(result, d.puts[:batches[0].Size.Records])
		}
		resp.Verdicts, batches = append(resp.Verdicts, verdict), batches[1:]
	}
	d.Require(len(batches) == 0, "a region has no result")
	d.Require(len(d.block) == 0, "it has more cells than were asked for")
	d.block, d.failure, d.results = nil, nil, nil
	clear(d.cells[:cap(d.cells)])
	return d.Err
}

// readRegion reads the fates of a batch's records, which come in any order.
func (d *decoder) readRegion(message hbasewire.Field, actions []action) driver.Verdict {
	const resultOrException, regionException = 1, 2
	verdict := driver.Stored(-1)
	d.answered = slices.Grow(d.answered[:0], len(actions))[:len(actions)]
	clear(d.answered)
	refused := false
	for f := range message.Fields() {
		switch f.Number {
		case regionException:
			refused, verdict = true, verdictOn(hbasewire.ReadException(f), ofRegion)
		case resultOrException:
			d.readAction(f, actions, &verdict)
		}
	}
	d.Require(!refused || !slices.Contains(d.answered, true), "a region has both results and an exception")
	d.Require(refused || !slices.Contains(d.answered, false), "an action has no result")
	return verdict
}

func (d *decoder) readAction(message hbasewire.Field, actions []action, batch *driver.Verdict) {
	const actionIndex, actionResult, actionException = 1, 2, 3
	var index uint64
	var succeeded, failed bool
	d.cells = d.cells[:0]
	for f := range message.Fields() {
		switch f.Number {
		case actionIndex:
			index = f.Uint()
		case actionResult:
			succeeded, d.cells = true, d.Result(d.cells, f, &d.block)
		case actionException:
			failed = true
			if d.failure == nil || !bytes.Equal(f.Bytes(), d.failure) {
				d.failure, d.exception = f.Bytes(), hbasewire.ReadException(f)
				d.verdict = verdictOn(d.exception, ofAction)
			}
		}
	}
	if index >= uint64(len(actions)) || d.answered[index] || succeeded == failed {
		d.Fail("an action has no result, or several")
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
		d.fill(&batch.Answers[index], actions[index], d.cells)
		return
	}
	verdict := refine(d.verdict, d.exception, actions, int(index))
	batch.Answers[index] = verdict.Answer
	mergeSignals(batch, &verdict)
}

// mergeSignals gives a batch the signal and the evidence of the verdict on one of its records, unless it has stronger ones.
func mergeSignals(batch, verdict *driver.Verdict) {
	if verdict.Signal.Reason != messages.ReasonNone && verdict.Signal.Wait >= batch.Signal.Wait {
		batch.Signal = verdict.Signal
	}
	if verdict.Evidence > batch.Evidence {
		batch.Evidence, batch.Hint, batch.HintVersion = verdict.Evidence, verdict.Hint, verdict.HintVersion
	}
}

// fill copies a row's cells into one allocation of its own, so that a caller who keeps it holds on to no other.
func (d *decoder) fill(answer *driver.Answer, a action, cells []hbasewire.Cell) {
	size := 0
	for i := range cells {
		size += len(cells[i].Value)
	}
	values := make([]byte, 0, size)
	answer.Found = a.op == messages.Get
	for i := range cells {
		c := &cells[i]
		start := len(values)
		values = append(values, c.Value...)
		value := values[start:len(values):len(values)]
		if a.op != messages.Increment && string(c.Family) == d.value.family && string(c.Qualifier) == d.value.qualifier {
			if answer.Value == nil { // the newest version comes first
				answer.Value = value
			}
			if !a.listsValue && !a.timestamps { // a caller who asks for a column by name looks for it by name
				continue
			}
		}
		field := messages.Bytes(d.nameOf(c), value)
		if a.op == messages.Increment && len(value) == 8 {
			field = messages.Int64(field.Name, int64(binary.BigEndian.Uint64(value)))
		}
		answer.Fields = append(slices.Grow(answer.Fields, len(cells)-i), field)
		if a.timestamps {
			answer.Fields = append(answer.Fields, messages.Time(timestampField, time.UnixMilli(c.Timestamp)))
		}
	}
}

func (d *decoder) nameOf(c *hbasewire.Cell) string {
	d.name = append(append(append(d.name[:0], c.Family...), ':'), c.Qualifier...)
	name, shared := d.names[string(d.name)]
	if !shared {
		name = string(d.name)
		if len(d.names) < maxSharedNames && len(name) <= maxSharedName {
			d.names[name] = name
		}
	}
	return name
}
