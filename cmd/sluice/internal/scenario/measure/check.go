package measure

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// A Relation is how a figure must compare with its bound.
type Relation string

// The relations.
const (
	AtMost  Relation = "at most"
	Under   Relation = "under"
	AtLeast Relation = "at least"
)

func (r Relation) holds(figure, bound float64) bool {
	switch r {
	case AtMost:
		return figure <= bound
	case Under:
		return figure < bound
	default:
		return figure >= bound
	}
}

// A Check is a measured figure and its bound.
type Check struct {
	Name string `json:"name"`
	// Measured and Met are nil if the figure cannot be had in this kind of run.
	Measured *float64 `json:"measured"`
	Relation Relation `json:"relation"`
	Bound    float64  `json:"bound"`
	// Unit is empty for a count.
	Unit string `json:"unit"`
	Met  *bool  `json:"met"`
}

// NewCheck compares a figure, which may be nil, with its bound.
func NewCheck(name string, measured *float64, relation Relation, bound float64, unit string) Check {
	c := Check{Name: name, Measured: measured, Relation: relation, Bound: bound, Unit: unit}
	if measured != nil {
		c.Met = new(relation.holds(*measured, bound))
	}
	return c
}

// Missed reports whether the figure was measured and is out of bounds.
func (c Check) Missed() bool { return c.Met != nil && !*c.Met }

// Verdict is "ok", "MISSED" or "-".
func (c Check) Verdict() string {
	switch {
	case c.Met == nil:
		return "-"
	case *c.Met:
		return "ok"
	default:
		return "MISSED"
	}
}

// Figure returns what was measured, in words.
func (c Check) Figure() string {
	if c.Measured == nil {
		return "not measured"
	}
	return strings.TrimSpace(Number(*c.Measured) + " " + c.Unit)
}

// Limit returns the bound, in words.
func (c Check) Limit() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Relation, Number(c.Bound), c.Unit))
}

// ErrMissed is wrapped by the error of [Misses].
var ErrMissed = errors.New("missed")

// Misses returns an error that names each missed check, or nil if there is none.
func Misses(checks []Check) error {
	var missed []string
	for _, c := range checks {
		if c.Missed() {
			missed = append(missed, fmt.Sprintf("%s is %s, and must be %s", c.Name, c.Figure(), c.Limit()))
		}
	}
	if missed == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrMissed, strings.Join(missed, "; "))
}

// Number groups thousands, and keeps up to three decimals.
func Number[T int | int64 | float64](n T) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(n, number.MaxFractionDigits(3)))
}
