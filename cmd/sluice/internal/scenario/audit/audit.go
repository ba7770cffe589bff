package audit

// Findings count where the stored records differ from the results.
type Findings struct {
	// Lost records were applied, and have no intact copy.
	Lost int64
	// Duplicated counts each copy after a record's first.
	Duplicated int64
	// Reordered records were applied, and are stored after a later applied one of their producer and bucket.
	Reordered int64
	// NotAppliedStored records are stored although the client said that they never would be.
	NotAppliedStored int64
	// Corrupted records carry the run's stamp, but are not what was sent.
	Corrupted int64
	// UnknownStored is no fault: a record whose outcome is unknown may be stored.
	UnknownStored int64
}

// An Audit is shown the stored records, each bucket's in their stored order.
type Audit struct {
	workload  *Workload
	producers []trail
	findings  Findings
}

// A trail is what has been found of one producer.
type trail struct {
	ledger *Ledger
	stored bitset
	// latest is the highest applied sequence in each bucket.
	latest map[int]int64
}

// New returns an audit of a finished run, given each producer's ledger.
func New(workload *Workload, ledgers []*Ledger) *Audit {
	a := &Audit{workload: workload}
	for _, ledger := range ledgers {
		stored := make(bitset, ledger.results/64+1)
		a.producers = append(a.producers, trail{ledger: ledger, stored: stored, latest: map[int]int64{}})
		a.findings.Lost += ledger.applied // until found
	}
	return a
}

// See takes one stored record. It ignores those of other runs and other writers.
func (a *Audit) See(bucket int, key, value []byte) {
	id, ours := a.workload.identify(value)
	if !ours {
		return
	}
	if !a.sent(id) || !a.workload.intact(id, key, value) {
		a.findings.Corrupted++
		return
	}
	producer := &a.producers[id.Producer]
	if producer.stored.has(id.Sequence) {
		a.findings.Duplicated++
		return
	}
	producer.stored.add(id.Sequence)

	switch {
	case producer.ledger.notApplied.has(id.Sequence):
		a.findings.NotAppliedStored++
	case producer.ledger.unknown.has(id.Sequence):
		a.findings.UnknownStored++
	case id.Sequence < producer.latest[bucket]:
		a.findings.Lost--
		a.findings.Reordered++
	default:
		a.findings.Lost--
		producer.latest[bucket] = id.Sequence
	}
}

func (a *Audit) sent(id ID) bool {
	return id.Producer < len(a.producers) && id.Sequence < a.producers[id.Producer].ledger.results
}

// Findings returns the verdict, once every stored record has been seen.
func (a *Audit) Findings() Findings { return a.findings }
