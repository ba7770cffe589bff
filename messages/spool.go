package messages

// SpoolStats describes what a spool holds on disk.
type SpoolStats struct {
	_ struct{}

	// Accepted and Delivered count records since Open.
	Accepted  int64 `json:"accepted"`
	Delivered int64 `json:"delivered"`
	// Backlog is the records that wait to be delivered, and Refused is how many are kept as refused.
	Backlog Backlog `json:"backlog"`
	Refused int64   `json:"refused"`
	// UsedBytes is how much of MaxBytes those two take, and DiskBytes is the size of the files.
	UsedBytes int64 `json:"used_bytes"`
	MaxBytes  int64 `json:"max_bytes"`
	DiskBytes int64 `json:"disk_bytes"`
	// Error is the text of what is wrong with the disk, if anything is. The spool then accepts nothing.
	Error string `json:"error,omitempty"`
	// Tables are those that have a backlog, sorted by name.
	Tables []SpoolTable `json:"tables"`
}

// A SpoolTable is one table's part of a spool's backlog.
type SpoolTable struct {
	_ struct{}

	// Name is the table's, and Backlog is its records on disk.
	Name    string  `json:"name"`
	Backlog Backlog `json:"backlog"`
	// Paused is the text of why some of them cannot be delivered, such as a missing table or refused credentials.
	Paused string `json:"paused,omitempty"`
}
