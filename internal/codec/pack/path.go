package pack

import (
	"errors"
	"slices"
	"strings"
)

// A fieldError is a failure at some depth of a value.
type fieldError struct {
	// path has the Go names of the fields that lead there, the innermost first.
	path  []string
	cause error
}

// inField says that err, if it is not nil, happened in the named field.
func inField(name string, err error) error {
	if err == nil {
		return nil
	}
	e, ok := err.(*fieldError) //nolint:errorlint // One that a user's marshaler has wrapped is a cause like any other.
	if !ok {
		e = &fieldError{cause: err}
	}
	e.path = append(e.path, name)
	return e
}

// Error names only the outermost fields, since there may be thousands.
func (e *fieldError) Error() string {
	const most = 8
	names := slices.Clone(e.path[max(0, len(e.path)-most):])
	slices.Reverse(names)
	return "field " + strings.Join(names, ": field ") + ": " + e.cause.Error()
}

func (e *fieldError) Unwrap() error { return e.cause }

var errTooDeep = errors.New("the value is nested too deeply, or points to itself")
