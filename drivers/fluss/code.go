package fluss

import (
	"fmt"

	"github.com/sluice/sluice/internal/fluss/flusswire"
)

// A Code is an error code of Fluss. An error that a server gave matches its code,
// with errors.Is or errors.As:
//
//	errors.Is(result.Err, fluss.Code(48)) // AUTHORIZATION
type Code int32

// Error returns the code's number, and its name if the driver knows it.
func (c Code) Error() string { return flusswire.Code(c).Error() }

// public makes an error that holds a server's refusal match its Code. Its text stays the same.
func public(err error) error {
	if code := flusswire.CodeOf(err); code != 0 {
		return fmt.Errorf("%w%.0w", err, Code(code))
	}
	return err
}
