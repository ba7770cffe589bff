package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// A child is a process that answers each line of input with one, and ends with its input.
type child struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startChild(name string, args ...string) (_ *child, err error) {
	c := &child{cmd: exec.Command(name, args...)}
	c.cmd.Stderr = os.Stderr
	if c.in, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.out = bufio.NewReader(out)
	return c, c.cmd.Start()
}

// ask sends a number and reads as many as there are places for.
func (c *child) ask(question int64, answers ...*int64) error {
	_, err := fmt.Fprintln(c.in, question)
	for _, answer := range answers {
		if err == nil {
			_, err = fmt.Fscan(c.out, answer)
		}
	}
	return err
}

func (c *child) stop() {
	_ = c.in.Close()
	_ = c.cmd.Wait()
}

// runApart runs a trial in a fresh process.
func (t trial) runApart() (m measurement, err error) {
	env := os.Environ()
	if !*defaults {
		t.Buffer, env = max(*buffer, *perPartition*t.Partitions, t.LeastBuffer), append(env, "GOGC=400")
	}
	if t.Client == "sluice" {
		t.Profile = *profiles
	}
	program := os.Args[0]
	if t.Client == earlierSluice {
		program, t.Client = *before, "sluice"
	}
	spec, err := json.Marshal(t)
	if err != nil {
		return m, err
	}
	cmd := exec.Command(program, "trial", string(spec))
	cmd.Env, cmd.Stderr = env, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return m, err
	}
	return m, json.Unmarshal(out, &m)
}

// serveTrial is the other side of runApart.
func serveTrial(spec string) error {
	var t trial
	if err := json.Unmarshal([]byte(spec), &t); err != nil {
		return err
	}
	m, err := t.run()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(m)
}
