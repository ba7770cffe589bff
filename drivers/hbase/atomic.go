package hbase

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// A Multi has conditions and atomicity only for a whole RegionAction. So a batch is sent as one RegionAction
// for its ordinary records, if it has any, and then one for each conditional write and each atomic call.

// atomicOverhead covers a RegionAction that names its region by the encoded name.
const atomicOverhead = 64

func isAtomic(r *messages.Record) bool {
	for i := range r.Fields {
		if condition.Is(&r.Fields[i]) {
			return true
		}
	}
	return r.Op == driver.Combined
}

// mixedNotes are the Notes of a batch that has conditional writes or atomic calls.
type mixedNotes struct {
	ordinary []action
	atomic   []atomicAction
}

func (n *mixedNotes) regionActions() int { return min(len(n.ordinary), 1) + len(n.atomic) }

// An atomicAction is what a conditional write or an atomic call asked for.
type atomicAction struct {
	// index is its place in the batch.
	index int
	// conditional is the index in the call of the record that has the condition, or -1.
	conditional int
	// ops and owners are set for an atomic call. They are the operation of each
	// of its records, and for each column the index of a record that names it.
	ops    []messages.Op
	owners map[column]int
}

// encodeMixed is Encode for a batch that has conditional writes or atomic calls.
func (e *encoder) encodeMixed(b *driver.Batch) (err error) {
	var notes mixedNotes
	body, region := hbasewire.Message(b.Extra), b.Handle.(*region)
	if ordinary := slices.DeleteFunc(slices.Clone(b.Records), isAtomic); len(ordinary) > 0 {
		if body, notes.ordinary, _ = e.appendOrdinary(body, region, ordinary); notes.ordinary == nil {
			notes.ordinary = make([]action, len(ordinary))
		}
	}
	for index, r := range b.Records {
		if !isAtomic(r) {
			continue
		}
		a := atomicAction{index: index}
		if body, err = e.appendAtomic(body, region, r, &a); err != nil {
			return err
		}
		notes.atomic = append(notes.atomic, a)
	}
	b.Extra, b.Data, b.Notes = body, e.cells, &notes
	return nil
}

// appendAtomic appends the RegionAction for one record of a batch, and describes it in a.
func (e *encoder) appendAtomic(m hbasewire.Message, region *region, r *messages.Record, a *atomicAction) (hbasewire.Message, error) {
	const atomic = 2
	records := driver.PartsOf(r)
	if records == nil {
		records = []*messages.Record{r}
	} else {
		a.owners = map[column]int{}
	}
	durability, err := e.durabilityOf(records)
	if err != nil {
		return nil, err
	}
	var c condition.Condition
	if c, a.conditional, err = condition.Of(r); err != nil {
		return nil, err
	}

	m, whole := m.Begin(regionAction)
	m = m.Bytes(regionSpecifier, region.shortSpecifier).Bool(atomic, true)
	if a.conditional >= 0 {
		on := e.columnNamed(c.Column)
		if m = appendCondition(m, r.Key, on, c.Value); a.owners != nil {
			a.owners[on] = a.conditional
		}
	}
	for i, part := range records {
		var mark int
		m, mark = m.Begin(actionMessage)
		m = e.appendMutation(m.Uint(actionIndex, uint64(i)), part, writeOptions{durability, e.optionsOf(part).ttl}).End(mark)
		if a.owners != nil {
			a.ops = append(a.ops, part.Op)
			for s := range e.changesOf(part) {
				a.owners[s.column] = i
			}
		}
	}
	return m.End(whole), nil
}

// readMixed reads the results of a batch that has conditional writes or atomic calls, one for each RegionAction.
func (d *decoder) readMixed(results []hbasewire.Field, notes *mixedNotes) driver.Verdict {
	verdict := driver.Stored(-1)
	if len(notes.ordinary) > 0 {
		verdict, results = d.readRegion(results[0], notes.ordinary), results[1:]
	}
	ordinary := verdict.Answers
	if ordinary == nil {
		ordinary = slices.Repeat([]driver.Answer{verdict.Answer}, len(notes.ordinary))
	}
	answers := make([]driver.Answer, 0, len(ordinary)+len(notes.atomic))
	for i := range notes.atomic {
		a := &notes.atomic[i]
		before := a.index - len(answers)
		own := d.readAtomic(results[i], a)
		answers, ordinary = append(append(answers, ordinary[:before]...), own.Answer), ordinary[before:]
		mergeSignals(&verdict, &own)
	}
	verdict.Answers = append(answers, ordinary...)
	return verdict
}

// readAtomic reads the fate of a conditional write or an atomic call.
func (d *decoder) readAtomic(message hbasewire.Field, a *atomicAction) driver.Verdict {
	const resultOrException, regionException, processed = 1, 2, 3
	const actionResult, actionException = 2, 3
	if exception := message.Get(regionException); exception.Present() {
		e := hbasewire.ReadException(exception)
		verdict := refine(verdictOn(e, ofAction), e, nil, 0)
		if verdict.Action == driver.Split { // The server has judged it alone already.
			verdict.Action = driver.Fail
		}
		if verdict.Action == driver.Fail && verdict.Outcome == messages.NotApplied {
			verdict.Err = a.blame(a.namedIn(e), verdict.Err)
		}
		return verdict
	}

	d.cells = d.cells[:0]
	for result := range message.Select(resultOrException) {
		d.Require(!result.Get(actionException).Present(), "a part of an atomic action has an exception")
		for cells := range result.Select(actionResult) {
			d.cells = d.Result(d.cells, cells, &d.block)
		}
	}
	if done := message.Get(processed); !done.Bool() {
		d.Require(done.Present() && a.conditional >= 0, "an atomic action has no result")
		return driver.Refused(driver.Fail, a.blame(a.conditional, messages.ErrConditionFailed))
	}
	verdict := driver.Stored(-1)
	if len(d.cells) > 0 && a.ops != nil {
		verdict.Parts = d.shareOut(a)
	}
	return verdict
}

// shareOut gives the increments and appends of an atomic call their new cells, which a server returns as one list.
func (d *decoder) shareOut(a *atomicAction) []driver.Answer {
	own := make([][]hbasewire.Cell, len(a.ops))
	for _, c := range d.cells {
		if i, named := a.owners[column{string(c.Family), string(c.Qualifier)}]; named {
			own[i] = append(own[i], c)
		}
	}
	parts := make([]driver.Answer, len(a.ops))
	for i, op := range a.ops {
		d.fill(&parts[i], action{op: op}, own[i])
	}
	return parts
}

// namedIn returns the index of the call's first record whose missing family or oversized cell the exception names, or -1.
func (a *atomicAction) namedIn(e *hbasewire.Exception) int {
	first := -1
	for c, i := range a.owners {
		named := strings.HasPrefix(e.Message, "Column family "+c.family+" does not exist") ||
			strings.HasPrefix(e.Message, "Cell[") && strings.Contains(e.Message, "/"+c.family+":"+c.qualifier+"/")
		if named && (first < 0 || i < first) {
			first = i
		}
	}
	return first
}

// blame puts the fault on one record of an atomic call, unless the index is -1.
func (a *atomicAction) blame(index int, err error) error {
	if a.ops == nil || index < 0 {
		return err
	}
	return &driver.RecordError{Index: index, Err: err}
}
