package messages

// A Result is what became of one record. The caller owns everything in it.
type Result struct {
	_ struct{}

	// Record is the record as it was submitted.
	Record *Record
	// Outcome says whether the record took effect.
	Outcome Outcome
	// Found reports whether a Get found its row.
	Found bool
	// Err is nil exactly when Outcome is Applied. Otherwise it is an *Error.
	Err error
	// Bucket is where the record was routed, if it got that far.
	Bucket Bucket
	// Offset is the record's place in its bucket's log, or -1 where there is none.
	Offset int64
	// Value and Fields answer a Get, an Increment or an Append.
	Value  []byte
	Fields []Field
}

// An Outcome says whether a record took effect.
type Outcome uint8

const (
	// Unknown means that the record may or may not be stored.
	Unknown Outcome = iota
	// Applied means that the server acknowledged the record.
	Applied
	// NotApplied means that the record is not stored and never will be.
	NotApplied
)

var outcomeNames = []string{"unknown", "applied", "not applied"}

func (o Outcome) String() string { return nameOf(outcomeNames, o) }
