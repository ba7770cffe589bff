package driver

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/messages"
)

// ErrOtherCluster is the error of Dial when the node's address now belongs to another cluster.
var ErrOtherCluster = errors.New("the address belongs to another cluster")

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error of Open, Locate or Identity that asking again will not cure. In a verdict of Fail it says that
// the fault is the table's or the client's, as when a right is missing, and that no record would have fared better.
func Permanent(err error) error { return permanentError{err} }

// IsPermanent reports whether err was marked by Permanent or says that there is no such table.
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanentError](err)
	return marked || errors.Is(err, messages.ErrNoSuchTable)
}

type schemaMismatchError struct{ error }

func (e schemaMismatchError) Unwrap() error { return e.error }

// SchemaMismatch marks an error of Route that a newer snapshot might cure, such as an
// unknown column. The engine looks the table up again before it fails the record.
func SchemaMismatch(err error) error { return schemaMismatchError{err} }

// IsSchemaMismatch reports whether err was marked by SchemaMismatch.
func IsSchemaMismatch(err error) bool {
	_, marked := errors.AsType[schemaMismatchError](err)
	return marked
}

// A MutedError is the answer of Locate or Identity when every node that could be asked is muted.
type MutedError struct {
	// Wait is how long until the first of them may be asked.
	Wait time.Duration
}

func (e *MutedError) Error() string {
	return fmt.Sprintf("every node is throttled, the first for another %v", e.Wait)
}
