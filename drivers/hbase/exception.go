package hbase

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
)

// An Exception is a Java exception that a server sent. Find it in an error with errors.As.
type Exception struct {
	_ struct{}
	// Class is the full name of its class.
	Class string
	// Message is the first line of its text. Of one over 1 KiB, it is the first and the last 512 bytes.
	Message string
}

func (e *Exception) Error() string { return e.wire().Error() }

// Name returns Class without its package, which differs between releases of HBase.
func (e *Exception) Name() string { return e.wire().Name() }

func (e *Exception) wire() *hbasewire.Exception {
	return &hbasewire.Exception{Class: e.Class, Message: e.Message}
}

// public makes an error that holds a server's exception match *Exception too. Its text stays the same.
func public(err error) error {
	if e, ok := errors.AsType[*hbasewire.Exception](err); ok {
		return fmt.Errorf("%w%.0w", err, &Exception{Class: e.Class, Message: e.Message})
	}
	return err
}
