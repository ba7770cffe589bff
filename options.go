package sluice

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/settings"
)

// An Option configures a client. [Open] reports one that is out of range.
// No duration may exceed 2147483647 ms, which is about 24 days.
type Option func(*settings.Settings)

// WithLinger sets how long a record may wait for others to share its batch.
// The default is 5 ms, and 0 sends at once.
func WithLinger(d time.Duration) Option { return func(s *settings.Settings) { s.Linger = d } }

// WithMemoryLimit bounds all that the client retains: records that are queued,
// in flight or retrying, and results that have not been read. A record counts
// as its bytes plus 320, and 56 per field. It may take three quarters of the
// limit, up to 1 GiB. The default is 64 MiB, and the least is 1 MiB.
func WithMemoryLimit(bytes int64) Option { return func(s *settings.Settings) { s.MemoryLimit = bytes } }

// WithRequestTimeout sets how long a server has to answer a request or a dial.
// Throttle time that the server has announced does not count. The default is 30 s.
func WithRequestTimeout(d time.Duration) Option {
	return func(s *settings.Settings) { s.RequestTimeout = d }
}

// WithDeliveryTimeout sets the time that a record without a Deadline has, from
// its submission to its result. The default is 2 minutes.
func WithDeliveryTimeout(d time.Duration) Option {
	return func(s *settings.Settings) { s.DeliveryTimeout = d }
}

// WithMaxRetries limits how often a batch is sent again after a failure.
// By default only its records' deadlines do.
func WithMaxRetries(n int) Option { return func(s *settings.Settings) { s.MaxRetries = n } }

// WithLocationMaxAge sets how often the locations in use are refreshed in the
// background, which is how added partitions are noticed. The default is 5 minutes.
func WithLocationMaxAge(d time.Duration) Option {
	return func(s *settings.Settings) { s.LocationMaxAge = d }
}

// WithDiskBackoff sets the wait after a server rejects a write because of its
// disk. It starts at initial and doubles, with 20% jitter, up to max. Equal
// values give a fixed wait. The defaults are 1 s and 10 s, and the least is 1 ms.
func WithDiskBackoff(initial, max time.Duration) Option {
	return func(s *settings.Settings) { s.DiskBackoff = backoff.Range{Initial: initial, Max: max} }
}

// WithProbes sets how many batches try a node or a table first when a hold on
// it ends. The rest follow as those succeed. The default is 1, and the most is 64.
func WithProbes(n int) Option { return func(s *settings.Settings) { s.Probes = n } }

// WithQuickProbe asks a node with a locked disk at this interval whether it
// takes writes again, and ends the hold as soon as it does. The question carries
// no records. Kafka and HBase have no such request. The default, 0, is off.
func WithQuickProbe(interval time.Duration) Option {
	return func(s *settings.Settings) { s.QuickProbe = interval }
}

// WithRateLimit caps what the client sends to all nodes together, retries
// included. Bytes are counted before compression. 0, the default, is unlimited.
func WithRateLimit(requestsPerSecond, bytesPerSecond float64) Option {
	return func(s *settings.Settings) { s.RequestsPerSecond, s.BytesPerSecond = requestsPerSecond, bytesPerSecond }
}

// WithLogger sets where the client logs changes of state: those of nodes and
// tables at Info and Warn, and those of single buckets at Debug. It never logs
// per record. By default it is silent, except that a panic goes to slog.Default.
// Lines are logged on a goroutine of their own, and dropped while 8,192 are waiting.
func WithLogger(l *slog.Logger) Option { return func(s *settings.Settings) { s.Logger = l } }

// WithLazyConnect has Open return without reaching the cluster, so that a service can start during an
// outage. Open still reports a bad configuration. Records then wait for the cluster, until their deadlines.
func WithLazyConnect() Option { return func(s *settings.Settings) { s.LazyConnect = true } }

// A CallOption changes how one call or stream treats its records.
type CallOption struct{ call settings.Call }

// Shed refuses a record that has no room with [ErrFull], instead of waiting.
// One bucket that is held back then cannot stall the rest of a stream.
func Shed() CallOption { return CallOption{settings.Call{Shed: true}} }

// InOrder makes a stream give its results in the order of its input, so that a
// relay can checkpoint its source at each one, and stop at the first failure.
//
// A record is then stored only if every earlier record of the stream with the
// same table and key is. After a failure, earlier records run to
// their end; later ones that can still be withdrawn, and all further input, end
// [NotApplied] with [ErrAborted]. Calls other than streams ignore the option.
func InOrder() CallOption { return CallOption{settings.Call{InOrder: true}} }

// Atomic makes the records of a Do, or of each slice of StreamBatches, take effect together or not at all.
// They share one outcome. If one record is at fault its result has the cause, and the others match [ErrAborted].
//
// On Kafka this needs a transactional id, and any number of calls share a transaction.
// On HBase the records must be writes to one row. Fluss refuses the option.
func Atomic() CallOption { return CallOption{settings.Call{Atomic: true}} }

func combine(opts []CallOption) (all settings.Call) {
	for _, o := range opts {
		all.Shed, all.InOrder, all.Atomic = all.Shed || o.call.Shed, all.InOrder || o.call.InOrder, all.Atomic || o.call.Atomic
	}
	return all
}
