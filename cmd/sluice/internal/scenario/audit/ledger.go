package audit

import "github.com/sluice/sluice"

// MaxRecords is the most that one audit should cover. A record costs one bit,
// and up to two more where records fail.
const MaxRecords = 1_000_000_000

// A Ledger is what the client said of one producer's records.
type Ledger struct {
	// results is also the first unused sequence, once every record has its result.
	results    int64
	applied    int64
	notApplied bitset
	unknown    bitset
}

// Enter notes a result. They may come in any order.
func (l *Ledger) Enter(sequence int64, outcome sluice.Outcome) {
	l.results++
	switch outcome {
	case sluice.Applied:
		l.applied++
	case sluice.NotApplied:
		l.notApplied.add(sequence)
	default:
		l.unknown.add(sequence)
	}
}

// A bitset grows to hold the largest number added.
type bitset []uint64

func (s *bitset) add(n int64) {
	if missing := int(n/64) + 1 - len(*s); missing > 0 {
		*s = append(*s, make(bitset, missing)...)
	}
	(*s)[n/64] |= 1 << (n % 64)
}

func (s bitset) has(n int64) bool {
	return int(n/64) < len(s) && s[n/64]&(1<<(n%64)) != 0
}
