package hbasewire

// Inside a Multi an exception comes without flags, and Java's client
// loads its class instead. These lists stand in for that hierarchy.

// fatalConnection is FatalConnectionException and its subclasses.
var fatalConnection = []string{
	"BadAuthException", "EmptyServiceNameException", "FatalConnectionException", "UnknownServiceException",
	"UnsupportedCellCodecException", "UnsupportedCompressionCodecException", "UnsupportedCryptoException",
	"WrongVersionException",
}

// doNotRetryClasses is DoNotRetryIOException and its subclasses in HBase 2.5 and 2.6.
var doNotRetryClasses = append([]string{
	"AccessDeniedException", "ConcurrentTableModificationException", "ConstraintException", "CoprocessorException",
	"CorruptHFileException", "CorruptedSnapshotException", "DoNotRetryIOException", "DoNotRetryRegionException",
	"ExportSnapshotException", "FailedSanityCheckException", "HBaseSnapshotException", "InvalidFamilyOperationException",
	"InvalidLabelException", "LabelAlreadyExistsException", "LeaseException",
	"MasterStoppedException", "MergeRegionException", "NamespaceExistException", "NamespaceNotFoundException",
	"NoServerForRegionException", "NoSuchColumnFamilyException", "NotAllMetaRegionsOnlineException",
	"OperationTimeoutExceededException", "OutOfOrderScannerNextException", "QuotaExceededException",
	"ReplicationPeerNotFoundException", "RequestTooBigException", "RestoreSnapshotException", "RowTooBigException",
	"ScannerResetException", "ServerTooBusyException", "SnapshotCreationException", "SnapshotDoesNotExistException",
	"SnapshotExistsException", "SnapshotTTLExpiredException", "SpaceLimitingException", "StoppedRpcClientException",
	"TableExistsException", "TableNotDisabledException", "TableNotEnabledException", "TableNotFoundException",
	"ThrottlingException", "UnknownProtocolException", "UnknownRegionException", "UnknownScannerException",
	"UnknownSnapshotException",
	"ConnectionImplementation$LocalConnectionClosedException",
}, fatalConnection...)
