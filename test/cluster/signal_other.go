//go:build !unix

package cluster

import (
	"errors"
	"fmt"
)

var errNoSignals = fmt.Errorf("%w: it needs Unix signals", errors.ErrUnsupported)

func (*process) freeze() error { return errNoSignals }

func (*process) thaw() error { return errNoSignals }

func (*process) askToExit() error { return errNoSignals }
