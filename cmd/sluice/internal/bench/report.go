package bench

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// formatVersion rises when a member of the JSON report goes or changes its meaning.
const formatVersion = 1

// A Report is the outcome of a run. A figure that was not measured is nil.
type Report struct {
	Format   int      `json:"format"`
	Target   string   `json:"target"`
	Settings Settings `json:"settings"`
	// Client has the options in force, by their names in a URL.
	Client map[string]string `json:"client,omitempty"`
	measure.Origin
	// TableBuckets differs from the setting if the table was there before.
	TableBuckets *int `json:"table_buckets"`
	// Failure says why the run failed, if it did.
	Failure *string `json:"failure"`

	// WarmUp counts the records that are in no other figure, except those of reading back.
	WarmUp *measure.Counts `json:"warm_up,omitempty"`
	// ElapsedSeconds runs from the start of the load to its last result, and includes no read-back.
	ElapsedSeconds float64 `json:"elapsed_seconds"`
	// EndedEarly says why the load did not last for its duration.
	EndedEarly *string `json:"ended_early"`
	measure.Counts
	// Unsent counts the records of an open-loop schedule that were never offered.
	Unsent           *int64  `json:"unsent"`
	RecordsPerSecond float64 `json:"records_per_second"`
	FirstError       *string `json:"first_error"`

	// Latency counts from the scheduled time if there is one, and otherwise from the offer.
	Latency          *measure.Latency     `json:"latency_ms"`
	LatencyFromOffer *measure.Latency     `json:"latency_from_offer_ms"`
	Gets             *Gets                `json:"gets"`
	Percentiles      []measure.Percentile `json:"percentiles,omitempty"`
	// CPUSeconds is what this process used during the load, with any cluster inside it.
	CPUSeconds *float64 `json:"cpu_seconds"`

	Traffic
	Verification
	// Checks are the thresholds that were set.
	Checks   []measure.Check  `json:"checks"`
	Timeline []measure.Sample `json:"timeline"`

	// Sweep is set if several rates were tried. The rest of the report is then that of one step.
	Sweep      *Sweep      `json:"sweep,omitempty"`
	Comparison *Comparison `json:"comparison,omitempty"`
}

// Gets are the reads among a run's records.
type Gets struct {
	Offered int64            `json:"offered"`
	Applied int64            `json:"applied"`
	Found   int64            `json:"found"`
	Latency *measure.Latency `json:"latency_ms"`
}

// Traffic is what the cluster was sent.
type Traffic struct {
	Requests     int64 `json:"requests"`
	PayloadBytes int64 `json:"payload_bytes"`
	Lookups      int64 `json:"lookups"`
	// WireBytes is the size of the batches after compression, which the client always counts.
	WireBytes int64 `json:"wire_bytes,omitempty"`
	// CountedBy is "server" or "client".
	CountedBy string `json:"counted_by"`
}

// Verification is what reading the table back found. See [audit.Findings].
type Verification struct {
	Lost             *int64 `json:"lost"`
	Duplicated       *int64 `json:"duplicated"`
	Reordered        *int64 `json:"reordered"`
	NotAppliedStored *int64 `json:"not_applied_stored"`
	Corrupted        *int64 `json:"corrupted"`
	UnknownStored    *int64 `json:"unknown_stored"`
}

func verificationOf(f audit.Findings) Verification {
	return Verification{&f.Lost, &f.Duplicated, &f.Reordered, &f.NotAppliedStored, &f.Corrupted, &f.UnknownStored}
}

type fault struct {
	name  string
	count int64
}

// faults is empty if the table was not read back.
func (v Verification) faults() []fault {
	if v.Lost == nil {
		return nil
	}
	return []fault{
		{"lost", *v.Lost}, {"duplicated", *v.Duplicated}, {"reordered", *v.Reordered},
		{"stored though not applied", *v.NotAppliedStored}, {"corrupted", *v.Corrupted},
	}
}

func (f fault) String() string { return fmt.Sprintf("%s %s", measure.Number(f.count), f.name) }

// A DamageError lists the faults that reading back found.
type DamageError []string

func (e DamageError) Error() string { return "reading back found " + strings.Join(e, ", ") }

// verdict returns an error if the run broke a promise of the client, or its records failed.
func (r *Report) verdict(t Thresholds) error {
	var found DamageError
	for _, fault := range r.faults() {
		if fault.count > 0 {
			found = append(found, fault.String())
		}
	}
	switch {
	case len(found) > 0:
		return found
	case r.Results() != r.Offered:
		return fmt.Errorf("%d records were offered, but %d results came", r.Offered, r.Results())
	case r.Applied == 0:
		return errors.New("no record was applied")
	default:
		return errors.Join(r.failedRecords(t), r.fruitlessGets())
	}
}

// failedRecords allows none, unless a threshold takes its place.
func (r *Report) failedRecords(t Thresholds) error {
	if failed := r.NotApplied + r.Unknown; failed > 0 && t.MaxFailures == nil {
		return fmt.Errorf("%s of %s records failed; --max-failures allows some", count(failed), count(r.Offered))
	}
	return nil
}

// fruitlessGets refuses figures that would pass for those of reading rows.
func (r *Report) fruitlessGets() error {
	if r.Gets != nil && r.Gets.Found == 0 {
		return fmt.Errorf("none of %s gets found a row; with --keys, --load-keys writes them first", count(r.Gets.Offered))
	}
	return nil
}
