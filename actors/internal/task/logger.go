package task

import (
	"context"
	"log/slog"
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
