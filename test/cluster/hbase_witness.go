package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"
)

// HBaseCell is a cell, or a marker of a delete, as the official Java client sees it.
type HBaseCell struct {
	Row, Family, Qualifier, Value string
	Timestamp                     time.Time
	Deleted                       bool
}

// HBaseRegion is a region and the address of its server, if it has one.
type HBaseRegion struct{ Name, Start, Server string }

// Read returns the cells of a table that the Java client can see, in order of row and column.
func (h *HBase) Read(ctx context.Context, table string) ([]HBaseCell, error) {
	return h.cells(ctx, "read", table)
}

// History is like Read, with every version and every delete that the table has kept, newest first.
func (h *HBase) History(ctx context.Context, table string) ([]HBaseCell, error) {
	return h.cells(ctx, "history", table)
}

func (h *HBase) cells(ctx context.Context, verb, table string) (cells []HBaseCell, err error) {
	r, err := h.ask(ctx, verb, table)
	if err != nil {
		return nil, err
	}
	for r.more() {
		cells = append(cells, HBaseCell{
			Row: string(r.bytes()), Family: string(r.bytes()), Qualifier: string(r.bytes()), Value: string(r.bytes()),
			Timestamp: time.UnixMilli(r.int64()), Deleted: r.int32() != 0,
		})
	}
	return cells, r.err
}

// Write puts cells with the Java client, which leaves their timestamps to the server.
func (h *HBase) Write(ctx context.Context, table string, cells []HBaseCell) error {
	command := []string{"write", table}
	for _, c := range cells {
		command = append(command, c.Row, c.Family, c.Qualifier, c.Value)
	}
	return h.tell(ctx, command...)
}

// DeleteRow deletes a row with the Java client.
func (h *HBase) DeleteRow(ctx context.Context, table, row string) error {
	return h.tell(ctx, "delete", table, row)
}

// Increment adds to a counter with the Java client.
func (h *HBase) Increment(ctx context.Context, table, row, family, qualifier string, amount int64) error {
	return h.tell(ctx, "increment", table, row, family, qualifier, strconv.FormatInt(amount, 10))
}

// AddFamily returns once all regions have been reopened with a new family.
func (h *HBase) AddFamily(ctx context.Context, table, family string) error {
	return h.tell(ctx, "add-family", table, family)
}

// DropFamily returns once all regions have been reopened without a family.
func (h *HBase) DropFamily(ctx context.Context, table, family string) error {
	return h.tell(ctx, "drop-family", table, family)
}

// Exceptions returns the full names of HBase's exception classes, and whether each is the ancestor or extends it.
func (h *HBase) Exceptions(ctx context.Context, ancestor string) (map[string]bool, error) {
	r, err := h.ask(ctx, "exceptions", ancestor)
	if err != nil {
		return nil, err
	}
	classes := map[string]bool{}
	for r.more() {
		name := string(r.bytes())
		classes[name] = r.int32() != 0
	}
	return classes, r.err
}

// JavaBytes returns what Bytes.toBytes makes of the text, parsed as a type such as "int" or "BigDecimal".
func (h *HBase) JavaBytes(ctx context.Context, javaType, text string) ([]byte, error) {
	r, err := h.ask(ctx, "encode", javaType, text)
	if err != nil {
		return nil, err
	}
	encoded := r.bytes()
	return encoded, r.err
}

// Regions returns a table's regions in order of key.
func (h *HBase) Regions(ctx context.Context, table string) (regions []HBaseRegion, err error) {
	r, err := h.ask(ctx, "regions", table)
	if err != nil {
		return nil, err
	}
	for r.more() {
		regions = append(regions, HBaseRegion{Name: string(r.bytes()), Start: string(r.bytes()), Server: string(r.bytes())})
	}
	return regions, r.err
}

// Move returns once the region is on the server of that address.
func (h *HBase) Move(ctx context.Context, region, server string) error {
	return h.tell(ctx, "move", region, server)
}

// Split cuts a region in two at a key. A region that is itself new refuses for a while.
func (h *HBase) Split(ctx context.Context, region, key string) error {
	return h.tell(ctx, "split", region, key)
}

// Merge joins two neighbours. A region that is itself new refuses for a while.
func (h *HBase) Merge(ctx context.Context, lower, upper string) error {
	return h.tell(ctx, "merge", lower, upper)
}

// StopServer has a region server begin to shut down. It does not come back.
func (h *HBase) StopServer(ctx context.Context, server string) error {
	return h.tell(ctx, "stop", server)
}

// CreateNamespace creates a namespace.
func (h *HBase) CreateNamespace(ctx context.Context, name string) error {
	return h.tell(ctx, "namespace", name)
}

// Disable takes a table offline.
func (h *HBase) Disable(ctx context.Context, table string) error {
	return h.tell(ctx, "disable", table)
}

// Enable brings a disabled table back.
func (h *HBase) Enable(ctx context.Context, table string) error { return h.tell(ctx, "enable", table) }

// Truncate replaces a disabled table with an empty one, of new regions over the same keys.
func (h *HBase) Truncate(ctx context.Context, table string) error {
	return h.tell(ctx, "truncate", table)
}

// Throttle sets a quota on a table, for each server. It needs the setting hbase.quota.enabled.
func (h *HBase) Throttle(ctx context.Context, table string, writesPerSecond int) error {
	return h.tell(ctx, "throttle", table, strconv.Itoa(writesPerSecond))
}

func (h *HBase) tell(ctx context.Context, command ...string) error {
	_, err := h.ask(ctx, command...)
	return err
}

func (h *HBase) ask(ctx context.Context, command ...string) (*javaReader, error) {
	w, err := h.runningWitness(ctx)
	if err != nil {
		return nil, err
	}
	output, err := w.ask(ctx, command)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", command[0], command[1], err)
	}
	return &javaReader{data: output}, nil
}

func (h *HBase) runningWitness(ctx context.Context) (*hbaseWitness, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.witness != nil && h.witness.process.running() {
		return h.witness, nil
	}
	program, err := compileJava(ctx, "HBaseWitness", h.classpath)
	if err != nil {
		return nil, err
	}
	program.classpath = h.confDir() + string(os.PathListSeparator) + program.classpath
	// As the servers' own user, the witness is not counted or delayed.
	program.flags = slices.Concat(program.flags, hbaseAccessFlags(),
		[]string{"-DHADOOP_USER_NAME=hbase", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"})
	h.witness, err = startHBaseWitness(program)
	return h.witness, err
}

// hbaseWitness is a JVM that answers one command at a time.
type hbaseWitness struct {
	process *process
	mu      sync.Mutex
	input   io.Writer
	output  io.Reader
}

func startHBaseWitness(program javaProgram) (w *hbaseWitness, err error) {
	cmd := exec.Command("java", program.commandLine()...)
	cmd.Stderr = os.Stderr
	w = &hbaseWitness{}
	if w.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if w.output, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if w.process, err = startProcess(cmd); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *hbaseWitness) ask(ctx context.Context, command []string) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer context.AfterFunc(ctx, func() { _ = w.close() })() // a later command starts another

	request := binary.BigEndian.AppendUint32(nil, uint32(len(command)))
	for _, word := range command {
		request = appendJavaBytes(request, []byte(word))
	}
	if _, err := w.input.Write(request); err != nil {
		return nil, err
	}
	failure, err := w.receive()
	if err != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	output, err := w.receive()
	if len(failure) > 0 {
		return nil, errors.New(string(failure))
	}
	return output, err
}

func (w *hbaseWitness) receive() ([]byte, error) {
	var length uint32
	if err := binary.Read(w.output, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	data := make([]byte, length)
	_, err := io.ReadFull(w.output, data)
	return data, err
}

func (w *hbaseWitness) close() error { return w.process.kill() }
