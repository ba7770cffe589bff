package main

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/sluice/sluice/test/cluster"
)

//go:embed HBaseLoad.java
var javaSource []byte

// startJava runs the official client with the JVM's and its own default settings.
func startJava(ctx context.Context, h *cluster.HBase) (_ peer, stop func(), err error) {
	source := filepath.Join(h.Home(), "HBaseLoad.java")
	if err := os.WriteFile(source, javaSource, 0o644); err != nil {
		return nil, nil, err
	}
	args := append(h.ClientArgs(), source, table)
	for _, n := range []int{rows, valueSize, getCallers, keysPerGet} {
		args = append(args, strconv.Itoa(n))
	}
	cmd := exec.CommandContext(ctx, "java", args...)
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	reports := bufio.NewReader(output)
	round := func(kind string, count int) (c cost, err error) {
		fmt.Fprintln(orders, kind, count) // a failure shows as a missing report
		if _, err := fmt.Fscanln(reports, &c.wall, &c.cpu); err != nil {
			return c, fmt.Errorf("the Java client gave no report: %w", err)
		}
		return c, nil
	}
	stop = func() {
		orders.Close()
		_ = cmd.Wait() // it has reported, or said why not
	}
	return round, stop, cmd.Start()
}
