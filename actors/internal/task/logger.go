package task

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/internal/engine/msg"
)

// maxWaitingLines bounds the memory of lines that wait for a blocked logger.
// Debug lines may take half of it, so that they cannot crowd out warnings.
const maxWaitingLines = 8192

// A Logger passes lines to the user's logger on a worker, so that a slow log handler holds up no actor.
type Logger struct {
	// To is nil if the client has no logger. Errors then go to slog.Default, and other lines nowhere.
	To      *slog.Logger
	Workers *Workers

	mu      sync.Mutex
	lines   fifo.Queue[msg.Log]
	running bool
}

// Log queues a line, or drops it if the logger is far behind.
func (l *Logger) Log(level slog.Level, text string, attrs ...slog.Attr) {
	if l.To == nil && level < slog.LevelError {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.lines.Len(); n >= maxWaitingLines || level == slog.LevelDebug && n >= maxWaitingLines/2 {
		return
	}
	l.lines.Push(msg.Log{Level: level, Text: text, Attrs: attrs})
	if !l.running {
		l.running = true
		l.Workers.Run(l)
	}
}

// ForDrivers returns a slog.Logger that queues its lines here, so that a slow log handler holds up no lookup either.
func (l *Logger) ForDrivers() *slog.Logger { return slog.New(handler{to: l}) }

type handler struct {
	to    *Logger
	attrs []slog.Attr
}

func (h handler) Enabled(context.Context, slog.Level) bool { return h.to.To != nil }
func (h handler) WithAttrs(more []slog.Attr) slog.Handler {
	return handler{h.to, slices.Concat(h.attrs, more)}
}
func (h handler) WithGroup(string) slog.Handler { return h }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	h.to.Log(r.Level, r.Message, slices.AppendSeq(slices.Clip(h.attrs), r.Attrs)...)
	return nil
}

// Run implements Job.
func (l *Logger) Run(w *Worker) {
	for line, ok := l.next(); ok; line, ok = l.next() {
		w.Progress()
		l.write(line)
	}
}

func (l *Logger) next() (line msg.Log, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = l.lines.Len() > 0
	if l.running {
		line = l.lines.Pop()
	}
	return line, l.running
}

func (l *Logger) write(line msg.Log) {
	defer func() {
		if recover() != nil { // Logging this panic would only cause another.
			l.Workers.Guard.Panics.Add(1)
		}
	}()
	to := l.To
	if to == nil {
		to = slog.Default()
	}
	to.LogAttrs(context.Background(), line.Level, line.Text, line.Attrs...)
}
