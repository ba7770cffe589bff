package cluster

import (
	"os/exec"
	"syscall"
)

// dieWithParent asks for SIGKILL, the one signal that also ends a frozen child.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
