package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// process is a child that, where the system allows, cannot outlive this process.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // how it ended; set before exited closes
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	dieWithParent(cmd)
	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) wait() error {
	<-p.exited
	return p.err
}

// kill returns once the process is gone, and with it its ports and file locks.
func (p *process) kill() error {
	if !p.running() {
		return nil
	}
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return nil
}

// run runs cmd, which was made with ctx, to its end. The error quotes the output that cmd does not redirect.
func run(ctx context.Context, cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stderr = &output
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	p, err := startProcess(cmd)
	if err != nil {
		return err
	}
	if err := p.wait(); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, lastLines(output.Bytes()))
	}
	return nil
}

func runTool(ctx context.Context, tool string, args ...string) error {
	return run(ctx, exec.CommandContext(ctx, tool, args...))
}

// lastLines keeps enough of a program's output for a Java stack trace and its causes.
func lastLines(output []byte) []byte {
	const limit = 60
	lines := bytes.SplitAfter(bytes.TrimSpace(output), []byte("\n"))
	return bytes.Join(lines[max(0, len(lines)-limit):], nil)
}
