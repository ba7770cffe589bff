package hbasewire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// maxMessage bounds how much of a server's own words is kept.
const maxMessage = 1024

// An Exception is a Java exception that a server sent.
type Exception struct {
	// Class is the full name of its class.
	Class string
	// Message is the first line of its text, without the middle if it is long.
	Message string
	// DoNotRetry and Overloaded are the server's flags. Only the refusal of a whole call has them.
	DoNotRetry, Overloaded bool
}

func (e *Exception) Error() string { return fmt.Sprintf("%s: %q", e.Name(), e.Message) }

// Name returns the class without its package, which differs between releases.
func (e *Exception) Name() string { return e.Class[strings.LastIndexByte(e.Class, '.')+1:] }

// ReadException reads an ExceptionResponse, or the NameBytesPair that stands for one inside a Multi.
func ReadException(f Fields) *Exception {
	const className, stackTrace, doNotRetry, serverOverloaded = 1, 2, 5, 6
	var e Exception
	var class, trace []byte
	for f.Next() {
		switch f.Number {
		case className:
			class = f.Bytes()
		case stackTrace:
			trace = f.Bytes()
		case doNotRetry:
			e.DoNotRetry = f.Bool()
		case serverOverloaded:
			e.Overloaded = f.Bool()
		}
	}
	e.describe(class, trace)
	return &e
}

func (e *Exception) describe(class, trace []byte) {
	e.Class = string(class[:min(len(class), maxMessage)])
	line, _, _ := bytes.Cut(trace, []byte("\n"))
	if len(line) > maxMessage { // the reason may come after a row key of any length
		line = slices.Concat(line[:maxMessage/2], []byte("..."), line[len(line)-maxMessage/2:])
	}
	e.Message = strings.TrimPrefix(string(line), e.Class+": ")
}
