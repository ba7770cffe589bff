package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// A FlussWitness is the official Java client, in one JVM that takes one command at a time.
// Its tables are in the database "fluss".
type FlussWitness struct {
	mu       sync.Mutex
	process  *process
	commands io.WriteCloser
	answers  *os.File
	decoder  *json.Decoder
	cluster  *Fluss
}

// StartWitness starts the Java client on a listener without SASL. javaOpts may be nil.
func (f *Fluss) StartWitness(ctx context.Context, listener FlussListener, javaOpts []string, settings ...string) (*FlussWitness, error) {
	classpath, err := flussClasspath(ctx, "fluss-client", FlussClientVersion)
	if err != nil {
		return nil, err
	}
	program, err := compileJava(ctx, "FlussWitness", classpath)
	if err != nil {
		return nil, err
	}
	if javaOpts != nil {
		program.flags = javaOpts
	}
	program.flags = slices.Concat(program.flags, []string{arrowFlag, "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"})
	cmd := exec.Command("java", program.commandLine(append(settings, "bootstrap.servers="+strings.Join(f.seeds[listener], ","))...)...)

	w := &FlussWitness{cluster: f}
	var output *os.File
	if w.answers, output, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr, w.decoder = output, os.Stderr, json.NewDecoder(w.answers)
	if w.commands, err = cmd.StdinPipe(); err == nil {
		w.process, err = startProcess(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, w.answers.Close())
	}
	return w, nil
}

// Close kills the JVM, since closing the client takes seconds.
func (w *FlussWitness) Close() error { return errors.Join(w.process.kill(), w.answers.Close()) }

type flussCommand struct {
	Verb, Table string
	Definition  FlussTable
	Names       []string
	Rows        []FlussRow
	Load        FlussLoad
}

func askFluss[Result any](ctx context.Context, w *FlussWitness, command flussCommand) (Result, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An answer that came late would pass for that of the next command.
	defer context.AfterFunc(ctx, func() { _ = w.process.kill() })()
	var answer struct {
		Result Result
		Error  string
	}
	err := json.NewEncoder(w.commands).Encode(command)
	if err == nil {
		err = w.decoder.Decode(&answer)
	}
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		err = fmt.Errorf("Java: %s %s: %w", command.Verb, command.Table, errors.Join(err, ctx.Err()))
	}
	return answer.Result, err
}

func (w *FlussWitness) tell(ctx context.Context, command flussCommand) error {
	_, err := askFluss[struct{}](ctx, w, command)
	return err
}

// CreateTable returns once every bucket answers.
func (w *FlussWitness) CreateTable(ctx context.Context, table string, definition FlussTable) error {
	err := w.createKnownTable(ctx, table, definition)
	if err == nil && len(definition.PartitionKey) == 0 {
		err = w.tell(ctx, flussCommand{Verb: "awaitBuckets", Table: table})
	}
	if err != nil {
		for _, s := range w.cluster.servers {
			err = s.withLog(err) // only they can say why a bucket has no leader
		}
	}
	return err
}

// createKnownTable creates a table again if the coordinator misses it, as that of 0.9.1 does when its watch on
// ZooKeeper is late. Such a table gets no leaders, and after a partition of it no other table does either.
// No request tells whether the coordinator knows a table, so this reads its log.
func (w *FlussWitness) createKnownTable(ctx context.Context, table string, definition FlussTable) (err error) {
	const attempts, patience = 3, 10 * time.Second
	coordinator := w.cluster.servers[flussTabletServers]
	for range attempts {
		known := coordinator.logged("New table: fluss." + table + " with id")
		if err = w.tell(ctx, flussCommand{Verb: "create", Table: table, Definition: definition}); err != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		err = poll(waiting, known)
		cancel()
		if err == nil {
			return nil
		}
		if err := w.DropTable(ctx, table); err != nil {
			return err
		}
	}
	return err
}

// DropTable drops a table that exists.
func (w *FlussWitness) DropTable(ctx context.Context, table string) error {
	return w.tell(ctx, flussCommand{Verb: "drop", Table: table})
}

// AddColumn appends a column to the schema.
func (w *FlussWitness) AddColumn(ctx context.Context, table string, column FlussColumn) error {
	return w.tell(ctx, flussCommand{Verb: "addColumn", Table: table, Names: []string{column.Name, column.Type}})
}

// Write appends or upserts whole rows.
func (w *FlussWitness) Write(ctx context.Context, table string, rows ...FlussRow) error {
	return w.tell(ctx, flussCommand{Verb: "write", Table: table, Rows: rows})
}

// Delete removes the rows that have the same primary keys as these whole rows.
func (w *FlussWitness) Delete(ctx context.Context, table string, rows ...FlussRow) error {
	return w.tell(ctx, flussCommand{Verb: "delete", Table: table, Rows: rows})
}

// CreatePartition is for a table with one partition column.
func (w *FlussWitness) CreatePartition(ctx context.Context, table, column, value string) error {
	return w.tell(ctx, flussCommand{Verb: "createPartition", Table: table, Names: []string{column, value}})
}

// Partitions returns the names of a table's partitions, sorted.
func (w *FlussWitness) Partitions(ctx context.Context, table string) ([]string, error) {
	return askFluss[[]string](ctx, w, flussCommand{Verb: "partitions", Table: table})
}

// ZoneOffsets returns how many seconds zones were ahead of UTC on 1 July 2020, as a server would read their ids.
// Besides the given ids, it covers all that Java lists and that are not of the form Area/City.
func (w *FlussWitness) ZoneOffsets(ctx context.Context, ids ...string) (map[string]int, error) {
	return askFluss[map[string]int](ctx, w, flussCommand{Verb: "zones", Names: ids})
}

// Lookup returns the row of each primary key, or null.
func (w *FlussWitness) Lookup(ctx context.Context, table string, keys ...FlussRow) ([]FlussRow, error) {
	return askFluss[[]FlussRow](ctx, w, flussCommand{Verb: "lookup", Table: table, Rows: keys})
}

// PrefixLookup returns the rows of each prefix, which has the values of the columns.
func (w *FlussWitness) PrefixLookup(ctx context.Context, table string, columns []string, prefixes ...FlussRow) ([][]FlussRow, error) {
	return askFluss[[][]FlussRow](ctx, w, flussCommand{Verb: "prefixLookup", Table: table, Names: columns, Rows: prefixes})
}

// A FlussChange is one entry of a log or a changelog.
type FlussChange struct {
	Partition string
	Bucket    int
	Offset    int64
	// Kind is +A, +I, -U, +U or -D.
	Kind string
	Row  FlussRow
}

// Scan reads a table's log to its present end, each bucket in order. Any columns that are named are projected by the server.
func (w *FlussWitness) Scan(ctx context.Context, table string, columns ...string) ([]FlussChange, error) {
	return askFluss[[]FlussChange](ctx, w, flussCommand{Verb: "scan", Table: table, Names: columns})
}

// A FlussLoad is random rows for a table from [FlussKeyValue], with keys of 16 bytes.
type FlussLoad struct{ Records, ValueBytes int }

// FlussCost is what a load took, up to its last acknowledgement. CPU is that of the whole JVM.
type FlussCost struct{ Elapsed, CPU time.Duration }

// Load writes from one thread, as fast as the client lets it.
func (w *FlussWitness) Load(ctx context.Context, table string, load FlussLoad) (FlussCost, error) {
	return askFluss[FlussCost](ctx, w, flussCommand{Verb: "load", Table: table, Load: load})
}
