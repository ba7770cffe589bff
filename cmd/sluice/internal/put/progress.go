package put

import (
	"fmt"
	"io"
	"time"
)

const (
	redrawEvery = 250 * time.Millisecond
	// echo is what a terminal adds to the row at Ctrl-C.
	echo = len("^C")
)

func progress(s *source, t *tally, passed string, elapsed time.Duration) string {
	waiting := max(0, s.recordsTaken.Load()-t.results) // a result can overtake the count
	row := fmt.Sprintf("%d %s (%.0f/s), %d failed, %d waiting, %v",
		t.Applied, passed, float64(t.Applied-t.earlier.Applied)/elapsed.Seconds(), t.lines()-t.Applied, waiting, elapsed.Truncate(time.Second))
	if size := s.job.size(); size > 0 {
		row = fmt.Sprintf("%d%% read, %s", min(100, 100*s.bytesRead.Load()/size), row)
	}
	return row
}

// A screen keeps a row of progress below the lines that are written to it.
// It erases with spaces, which every terminal understands.
type screen struct {
	out   io.Writer
	width func() int
	shown int
}

func (s *screen) show(row string) {
	if room := s.width() - echo - 1; room > 0 { // a row that wraps cannot be erased
		row, s.shown = row[:min(len(row), room)], min(s.shown, room)
	}
	s.shown = max(s.shown, len(row))
	fmt.Fprintf(s.out, "\r%-*s", s.shown, row)
}

func (s *screen) clear() {
	if s.shown > 0 {
		fmt.Fprintf(s.out, "\r%*s\r", s.shown+echo, "")
		s.shown = 0
	}
}

func (s *screen) Write(lines []byte) (int, error) {
	s.clear()
	return s.out.Write(lines)
}
