//go:build !linux

package cluster

import "os/exec"

// dieWithParent has no parent-death signal to ask for here, so a crashed test leaves its children behind.
func dieWithParent(*exec.Cmd) {}
