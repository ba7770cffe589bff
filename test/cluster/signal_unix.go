//go:build unix

package cluster

import "syscall"

func (p *process) freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

func (p *process) thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// askToExit thaws the process first, since a frozen one cannot act on the request.
func (p *process) askToExit() error {
	if err := p.thaw(); err != nil {
		return err
	}
	return p.cmd.Process.Signal(syscall.SIGTERM)
}
