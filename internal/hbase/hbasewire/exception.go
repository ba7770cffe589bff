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
	// DoNotRetry says that the class is a DoNotRetryIOException.
	DoNotRetry bool
	// Overloaded is the server's flag. Only the refusal of a whole call has it.
	Overloaded bool
	// Stage and InCoprocessor are what the stack trace tells.
	Stage         Stage
	InCoprocessor bool
}

// A Stage is how far a region had got with a list of mutations when it threw an exception.
type Stage uint8

const (
	// Elsewhere is outside the region's code for writing.
	Elsewhere Stage = iota
	// BeforeWriting is in the checks that come before the first mutation is written.
	BeforeWriting
	// WhileWriting is in the loop that writes the list, which may take it in several parts.
	WhileWriting
	// AfterWriting is in the hooks that run once a part is in the log.
	AfterWriting
)

// stageOf goes by the methods of HRegion. A coprocessor may itself write
// to a region, so the latest stage that the trace has counts.
func stageOf(frames []byte) Stage {
	in := func(method string) bool { return bytes.Contains(frames, []byte("."+method+"(HRegion.java")) }
	switch {
	case in("completeMiniBatchOperations"), in("doPostOpCleanupForMiniBatch"),
		bytes.Contains(frames, []byte(".postCheckAndMutate(RegionCoprocessorHost.java")):
		return AfterWriting
	case in("doMiniBatchMutate"):
		return WhileWriting
	case in("startRegionOperation"), in("checkReadOnly"), in("checkAndPrepare"):
		return BeforeWriting
	case in("batchMutate"):
		return WhileWriting
	default:
		return Elsewhere
	}
}

func (e *Exception) Error() string { return fmt.Sprintf("%s: %q", e.Name(), e.Message) }

// Name returns the class without its package, which differs between releases.
func (e *Exception) Name() string { return e.Class[strings.LastIndexByte(e.Class, '.')+1:] }

// ReadException reads an ExceptionResponse, or the NameBytesPair that stands for one inside a Multi.
func ReadException(message Field) *Exception {
	const className, stackTrace, doNotRetry, serverOverloaded = 1, 2, 5, 6
	e := Exception{Overloaded: message.Get(serverOverloaded).Bool()}
	e.describe(message.Get(className).Bytes(), message.Get(stackTrace).Bytes())
	e.DoNotRetry = message.Get(doNotRetry).Bool() || slices.Contains(doNotRetryClasses, e.Name())
	return &e
}

func (e *Exception) describe(class, trace []byte) {
	e.Class = string(class[:min(len(class), maxMessage)])
	line, frames, _ := bytes.Cut(trace, []byte("\n"))
	e.Stage, e.InCoprocessor = stageOf(frames), bytes.Contains(frames, []byte("(RegionCoprocessorHost.java"))
	if len(line) > maxMessage { // the reason may come after a row key of any length
		line = slices.Concat(line[:maxMessage/2], []byte("..."), line[len(line)-maxMessage/2:])
	}
	e.Message = strings.TrimPrefix(string(line), e.Class+": ")
}
