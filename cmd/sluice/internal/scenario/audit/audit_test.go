package audit

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice"
)

type stored struct {
	bucket     int
	key, value []byte
}

func store(w *Workload, bucket, producer int, sequence int64) stored {
	record := stored{bucket: bucket, key: make([]byte, KeySize), value: make([]byte, w.size)}
	w.Fill(ID{Producer: producer, Sequence: sequence}, record.key, record.value)
	return record
}

func TestAuditNamesEachFault(t *testing.T) {
	for _, size := range []int{MinSize, 100} {
		w := NewWorkload(1, size)
		var first, second Ledger
		for sequence, outcome := range []sluice.Outcome{sluice.Applied, sluice.Applied, sluice.Applied, sluice.NotApplied, sluice.Unknown} {
			first.Enter(int64(sequence), outcome)
		}
		second.Enter(0, sluice.Applied)

		a0, a1, a2, b0 := store(w, 0, 0, 0), store(w, 0, 0, 1), store(w, 0, 0, 2), store(w, 0, 1, 0)
		refused, unknown := store(w, 0, 0, 3), store(w, 0, 0, 4)
		earlierRun := store(NewWorkload(1, size), 0, 0, 1)
		otherWriter := stored{value: []byte("short")}
		padded := stored{key: a1.key, value: append(slices.Clone(a1.value), 0)}
		rekeyed := stored{key: a0.key, value: a1.value}

		for name, test := range map[string]struct {
			table []stored
			want  Findings
		}{
			"all is well":                     {[]stored{a0, a1, a2, b0}, Findings{}},
			"buckets have no common order":    {[]stored{a1, a2, store(w, 1, 0, 0), b0}, Findings{}},
			"other data is ignored":           {[]stored{earlierRun, a0, otherWriter, {}, a1, a2, b0}, Findings{}},
			"an unknown one may be anywhere":  {[]stored{unknown, a0, a1, a2, b0}, Findings{UnknownStored: 1}},
			"nothing is stored":               {nil, Findings{Lost: 4}},
			"the last is lost":                {[]stored{a0, a1, b0}, Findings{Lost: 1}},
			"an earlier run hides no loss":    {[]stored{a0, earlierRun, a2, b0}, Findings{Lost: 1}},
			"a duplicate hides no loss":       {[]stored{a0, a0, a2, b0}, Findings{Lost: 1, Duplicated: 1}},
			"a late copy is not a reordering": {[]stored{a0, a1, a2, a0, b0}, Findings{Duplicated: 1}},
			"a copy in another bucket":        {[]stored{a0, a1, a2, b0, store(w, 1, 1, 0)}, Findings{Duplicated: 1}},
			"an unknown one is stored twice":  {[]stored{a0, a1, a2, unknown, unknown, b0}, Findings{Duplicated: 1, UnknownStored: 1}},
			"two are swapped":                 {[]stored{a1, a0, a2, b0}, Findings{Reordered: 1}},
			"a refused one is stored":         {[]stored{a0, a1, a2, refused, b0}, Findings{NotAppliedStored: 1}},
			"a value is changed":              {[]stored{a0, padded, a2, b0}, Findings{Lost: 1, Corrupted: 1}},
			"a key is changed":                {[]stored{a0, rekeyed, a2, b0}, Findings{Lost: 1, Corrupted: 1}},
			"records that nobody sent":        {[]stored{a0, a1, a2, b0, store(w, 0, 2, 0), store(w, 0, 1, 1<<40)}, Findings{Corrupted: 2}},
		} {
			t.Run(fmt.Sprintf("%s, at %d bytes", name, size), func(t *testing.T) {
				audit := New(w, []*Ledger{&first, &second})
				for _, record := range test.table {
					audit.See(record.bucket, record.key, record.value)
				}
				assert.Equal(t, test.want, audit.Findings())
			})
		}
	}
}

func TestTheSeedDecidesKeysAndFiller(t *testing.T) {
	record := func(seed uint64) stored { return store(NewWorkload(seed, 100), 0, 3, 77) }
	one, again, other := record(1), record(1), record(2)
	assert.Equal(t, one.key, again.key)
	assert.Equal(t, one.value[MinSize:], again.value[MinSize:])
	assert.NotEqual(t, one.key, other.key)
	assert.NotEqual(t, one.value[MinSize:], other.value[MinSize:])
}
