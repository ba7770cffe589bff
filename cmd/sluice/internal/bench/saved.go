package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/textfile"
)

// maxSavedBytes is over twice the report of the longest run.
const maxSavedBytes = 64 << 20

// Saved is an earlier run's report.
type Saved struct {
	Report
	file string
}

// ReadSaved reads what --json printed. Its errors name the file.
func ReadSaved(file string, input io.Reader) (*Saved, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(input), maxSavedBytes+1))
	if err != nil {
		return nil, err
	}
	saved := &Saved{file: file}
	if err := saved.parse(text); err != nil {
		return nil, fmt.Errorf("%q %w", file, err)
	}
	return saved, nil
}

func (s *Saved) parse(text []byte) error {
	var head struct {
		Format   int
		Scenario string
	}
	notAReport := errors.New("is not a report that bench --json printed")
	err := json.Unmarshal(text, &head)
	switch syntax, broken := errors.AsType[*json.SyntaxError](err); {
	case len(text) > maxSavedBytes:
		return fmt.Errorf("is over %d MiB, which no report is", maxSavedBytes>>20)
	case len(bytes.TrimSpace(text)) == 0:
		return errors.New("is empty")
	case broken:
		return fmt.Errorf("%w: %w", notAReport, syntax)
	case err != nil || head.Format < 1:
		return notAReport
	case head.Format > formatVersion:
		return fmt.Errorf("has format %d, and this release reads up to %d; upgrade sluice", head.Format, formatVersion)
	case head.Scenario != "":
		return errors.New("is the report of a scenario, which has bounds of its own and cannot be compared")
	}

	// The timeline is not compared, and a later release may have holds in it that this one cannot name.
	body := struct {
		*Report
		Timeline json.RawMessage `json:"timeline"`
	}{Report: &s.Report}
	err = json.Unmarshal(text, &body)
	switch wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case mistyped:
		return fmt.Errorf("%w: it has the wrong kind of value (%s) for %q", notAReport, wrong.Value, strings.TrimPrefix(wrong.Field, "Report."))
	case err != nil || s.Target == "" || s.Settings.Duration <= 0:
		return notAReport
	case s.Sweep != nil && slices.ContainsFunc(s.Sweep.Steps, func(step Step) bool { return step.Latency == nil }):
		return notAReport
	case s.Applied <= 0 || s.RecordsPerSecond <= 0 || s.Latency == nil:
		return errors.New("is the report of a run that applied nothing")
	default:
		return nil
	}
}
