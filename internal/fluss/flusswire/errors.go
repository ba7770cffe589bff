package flusswire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/network/frame"
)

// ErrMalformed is matched by errors for bytes that no server should have sent.
var ErrMalformed = frame.ErrMalformed

// A Code is one of a server's error codes. An Error matches its Code with errors.Is.
type Code int32

// The codes that the client tells apart.
const (
	UnknownServerError           Code = -1
	Network                      Code = 1
	UnsupportedVersion           Code = 2
	CorruptMessage               Code = 3
	DatabaseNotExist             Code = 4
	TableNotExist                Code = 7
	SchemaNotExist               Code = 9
	LogStorage                   Code = 10
	KVStorage                    Code = 11
	NotLeaderOrFollower          Code = 12
	RecordTooLarge               Code = 13
	CorruptRecord                Code = 14
	InvalidTable                 Code = 15
	InvalidDatabase              Code = 16
	InvalidRequiredAcks          Code = 18
	NonPrimaryKeyTable           Code = 20
	UnknownTableOrBucket         Code = 21
	RequestTimeOut               Code = 25
	Storage                      Code = 26
	NotEnoughReplicasAfterAppend Code = 28
	NotEnoughReplicas            Code = 29
	OutOfOrderSequence           Code = 31
	DuplicateSequence            Code = 32
	UnknownWriterID              Code = 33
	InvalidTargetColumn          Code = 35
	PartitionNotExists           Code = 36
	TableNotPartitioned          Code = 37
	PartitionAlreadyExists       Code = 42
	PartitionSpecInvalid         Code = 43
	LeaderNotAvailable           Code = 44
	PartitionMaxNum              Code = 45
	AuthenticateFailed           Code = 46
	Authorization                Code = 48
	BucketMaxNum                 Code = 49
	DeletionDisabled             Code = 57
	NotCoordinatorLeader         Code = 65
	DiskWriteLocked              Code = 70
	InsufficientKVCapacity       Code = 71
	StorageBackpressure          Code = 72
	HistoricalThrottled          Code = 73
	InvalidBucketRouting         Code = 74
)

var codeNames = map[Code]string{
	UnknownServerError: "UNKNOWN_SERVER_ERROR", Network: "NETWORK", UnsupportedVersion: "UNSUPPORTED_VERSION",
	CorruptMessage: "CORRUPT_MESSAGE", DatabaseNotExist: "DATABASE_NOT_EXIST", TableNotExist: "TABLE_NOT_EXIST",
	SchemaNotExist: "SCHEMA_NOT_EXIST", LogStorage: "LOG_STORAGE", KVStorage: "KV_STORAGE",
	NotLeaderOrFollower: "NOT_LEADER_OR_FOLLOWER", RecordTooLarge: "RECORD_TOO_LARGE", CorruptRecord: "CORRUPT_RECORD",
	InvalidTable: "INVALID_TABLE", InvalidDatabase: "INVALID_DATABASE", InvalidRequiredAcks: "INVALID_REQUIRED_ACKS",
	NonPrimaryKeyTable: "NON_PRIMARY_KEY_TABLE", UnknownTableOrBucket: "UNKNOWN_TABLE_OR_BUCKET",
	RequestTimeOut: "REQUEST_TIME_OUT", Storage: "STORAGE", NotEnoughReplicasAfterAppend: "NOT_ENOUGH_REPLICAS_AFTER_APPEND",
	NotEnoughReplicas: "NOT_ENOUGH_REPLICAS", OutOfOrderSequence: "OUT_OF_ORDER_SEQUENCE", DuplicateSequence: "DUPLICATE_SEQUENCE",
	UnknownWriterID: "UNKNOWN_WRITER_ID", InvalidTargetColumn: "INVALID_TARGET_COLUMN", PartitionNotExists: "PARTITION_NOT_EXISTS",
	TableNotPartitioned: "TABLE_NOT_PARTITIONED", PartitionAlreadyExists: "PARTITION_ALREADY_EXISTS",
	PartitionSpecInvalid: "PARTITION_SPEC_INVALID", LeaderNotAvailable: "LEADER_NOT_AVAILABLE", PartitionMaxNum: "PARTITION_MAX_NUM",
	AuthenticateFailed: "AUTHENTICATE", Authorization: "AUTHORIZATION", BucketMaxNum: "BUCKET_MAX_NUM",
	DeletionDisabled: "DELETION_DISABLED", NotCoordinatorLeader: "NOT_COORDINATOR_LEADER", DiskWriteLocked: "DISK_WRITE_LOCKED",
	InsufficientKVCapacity: "INSUFFICIENT_KV_LEADER_REPLICA_CAPACITY", StorageBackpressure: "STORAGE_BACKPRESSURE",
	HistoricalThrottled: "HISTORICAL_PARTITION_THROTTLED", InvalidBucketRouting: "INVALID_BUCKET_ROUTING",
}

func (c Code) Error() string {
	if name, known := codeNames[c]; known {
		return fmt.Sprintf("%s (%d)", name, int32(c))
	}
	return fmt.Sprintf("error code %d", int32(c))
}

// An Error is a server's refusal.
type Error struct {
	Code Code
	// Message is the first line of the server's words, which are often a stack trace.
	Message string
}

// NewError keeps no view of message.
func NewError(code Code, message []byte) *Error {
	const limit = 512
	line, _, _ := bytes.Cut(message[:min(len(message), limit)], []byte("\n"))
	return &Error{code, string(line)}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return e.Code.Error()
	}
	return fmt.Sprintf("%v: %q", e.Code, e.Message)
}

// Is reports whether target is the error's Code.
func (e *Error) Is(target error) bool { return target == e.Code }

// CodeOf returns the code of a server's refusal, or 0 for any other error.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

func decodeError(body []byte) (*Error, error) {
	var d Decoder
	code, message := Code(d.Open(body).Get(1).Int32()), d.Open(body).Get(2).Bytes()
	if d.Err != nil || code == 0 {
		return nil, fmt.Errorf("%w: a failure without a code", ErrMalformed)
	}
	return NewError(code, message), nil
}
