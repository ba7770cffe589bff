package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// Both limits allow for a machine that is busy with other tests.
const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

var (
	errClosed     = errors.New("the cluster is closed")
	errRunning    = errors.New("already running")
	errNotRunning = errors.New("not running")
)

// server is a JVM that can be ended and started again on the same files.
type server struct {
	home     string // holds its settings, data and log
	javaArgs []string
	ready    func(context.Context) error // nil once it serves

	mu      sync.Mutex
	process *process // of the latest start
	closed  bool
}

// start launches the JVM and waits until it is ready. One that does not get there is killed.
func (s *server) start(ctx context.Context) error {
	p, err := s.launch()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for s.ready(ctx) != nil {
		if !p.running() {
			return s.withLog(fmt.Errorf("ended before it was ready: %s", p.cmd.ProcessState))
		}
		if err := pause(ctx); err != nil {
			return s.withLog(errors.Join(err, p.kill()))
		}
	}
	return nil
}

func (s *server) launch() (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.process != nil && s.process.running():
		return nil, errRunning
	}

	// An empty log keeps the lines of an earlier run from passing for readiness.
	log, err := os.Create(s.logFile())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("java", s.javaArgs...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.home, log, log
	s.process, err = startProcess(cmd)
	return s.process, err
}

// stop shuts the server down in good order, if it runs.
func (s *server) stop() error {
	p := s.liveProcess()
	if p == nil {
		return nil
	}
	if err := p.askToExit(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		return s.withLog(errors.Join(fmt.Errorf("no shutdown within %v, so it was killed", stopTimeout), p.kill()))
	}
}

func (s *server) kill() error {
	if p := s.liveProcess(); p != nil {
		return p.kill()
	}
	return nil
}

func (s *server) freeze() error {
	if p := s.liveProcess(); p != nil {
		return p.freeze()
	}
	return errNotRunning
}

func (s *server) thaw() error {
	if p := s.liveProcess(); p != nil {
		return p.thaw()
	}
	return errNotRunning
}

// close kills the server for good, so that a restart under way cannot leave a JVM behind.
func (s *server) close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.kill()
}

func (s *server) liveProcess() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil || !s.process.running() {
		return nil
	}
	return s.process
}

func (s *server) logFile() string { return filepath.Join(s.home, "log") }

// logged returns a check that looks for text in what the server logs from now on.
func (s *server) logged(text string) func(context.Context) error {
	before, _ := os.ReadFile(s.logFile()) // A server that has not started has no log.
	earlier := bytes.Count(before, []byte(text))
	return func(context.Context) error {
		log, err := os.ReadFile(s.logFile())
		if err == nil && bytes.Count(log, []byte(text)) <= earlier {
			return fmt.Errorf("the log lacks %q", text)
		}
		return err
	}
}

// withLog quotes the log in err, since the file goes when the cluster closes. A failing server
// logs pages of shutdown after the cause, so the quote begins at the first error if there is one.
func (s *server) withLog(err error) error {
	const quoteLimit = 4 << 10
	log, readErr := os.ReadFile(s.logFile())
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	if _, cause, found := bytes.Cut(log, []byte(" ERROR ")); found {
		return fmt.Errorf("%w\n%s", err, cause[:min(len(cause), quoteLimit)])
	}
	return fmt.Errorf("%w\n%s", err, lastLines(log))
}
