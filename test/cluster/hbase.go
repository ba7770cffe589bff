package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

// hbaseFaults is the coprocessor that the methods below switch, through files.
const hbaseFaults = "HBaseFaults"

// HBaseFaultColumn is a column whose value tells the server how to treat the put that has it:
//
//	before CLASS   throw an exception of that class before the put's batch is written
//	after CLASS    throw it after the batch is written
//	stall MILLIS   wait before locking the row, the first time that the row gets this value
//	hangup MILLIS  the same, after closing the client's connection
const HBaseFaultColumn = "d:fault"

// HBase is a running Apache HBase cluster: ZooKeeper, a master and region servers in one JVM.
// Its methods are safe for concurrent use.
type HBase struct {
	dir               string
	classpath         string
	master, zooKeeper string
	jvm               *server

	mu      sync.Mutex
	ports   portClaims
	witness *hbaseWitness
}

// StartHBase starts a new cluster and waits until it can create tables. ctx bounds the start only.
func StartHBase(ctx context.Context, config HBaseConfig) (*HBase, error) {
	h := &HBase{}
	if err := h.boot(ctx, config.withDefaults()); err != nil {
		return nil, errors.Join(fmt.Errorf("start HBase: %w", err), h.Close())
	}
	return h, nil
}

func (h *HBase) boot(ctx context.Context, config HBaseConfig) (err error) {
	if err := requireJDK(ctx); err != nil {
		return err
	}
	if h.classpath, err = config.jars().resolve(ctx); err != nil {
		return err
	}
	faults, err := compileJava(ctx, hbaseFaults, h.classpath)
	if err != nil {
		return err
	}
	if h.dir, err = os.MkdirTemp("", "sluice-hbase-"); err != nil {
		return err
	}
	if h.master, err = h.ports.claim(); err != nil {
		return err
	}
	if h.zooKeeper, err = h.ports.claim(); err != nil {
		return err
	}
	if err := h.writeSite(config); err != nil {
		return err
	}

	clock := fmt.Sprintf("-Dsluice.clock.ahead=%d", config.ClockAhead.Milliseconds())
	program := javaProgram{
		class:     hbaseFaults,
		classpath: h.confDir() + string(os.PathListSeparator) + faults.classpath,
		flags:     slices.Concat(quickStartFlags, hbaseAccessFlags(), []string{"-Xmx3g", "-Xmn256m", "-DHADOOP_USER_NAME=hbase", clock}, config.JavaOpts),
	}
	h.jvm = &server{home: h.dir, javaArgs: program.commandLine("--localRegionServers="+strconv.Itoa(config.RegionServers), "start")}
	h.jvm.ready = h.jvm.logged("Master has completed initialization")
	return h.jvm.start(ctx)
}

func (h *HBase) confDir() string { return filepath.Join(h.dir, "conf") }

func (h *HBase) writeSite(config HBaseConfig) error {
	site, err := config.site(h.dir, h.master, h.zooKeeper)
	if err != nil {
		return err
	}
	return errors.Join(
		os.Mkdir(h.confDir(), 0o755),
		os.WriteFile(filepath.Join(h.confDir(), "hbase-site.xml"), site, 0o644),
		os.WriteFile(filepath.Join(h.confDir(), "core-site.xml"), site, 0o644), // Hadoop looks for Kerberos only here
	)
}

// Seeds returns the address of the master.
func (h *HBase) Seeds() []string { return []string{h.master} }

// ZooKeeper returns the quorum, which has one member.
func (h *HBase) ZooKeeper() []string { return []string{h.zooKeeper} }

// Home returns the folder with the cluster's settings, data and log, which goes when it closes.
func (h *HBase) Home() string { return h.dir }

// ClientArgs returns the arguments with which java finds the official client and this cluster's settings.
func (h *HBase) ClientArgs() []string {
	return slices.Concat(commonFlags, hbaseAccessFlags(),
		[]string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", h.confDir() + string(os.PathListSeparator) + h.classpath})
}

// DelayMeta makes each scan of hbase:meta by a client take that much longer. Zero ends the fault.
func (h *HBase) DelayMeta(d time.Duration) error { return h.delay("hbase:meta", d) }

// DelayWrites makes the servers wait after they have committed a batch to the table. Zero ends the fault.
func (h *HBase) DelayWrites(table string, d time.Duration) error { return h.delay(table, d) }

func (h *HBase) delay(table string, d time.Duration) error {
	// The rename keeps a server from reading half a number.
	file := filepath.Join(h.dir, table+".delay")
	return errors.Join(os.WriteFile(file+".new", strconv.AppendInt(nil, d.Milliseconds(), 10), 0o644), os.Rename(file+".new", file))
}

// MetaScans returns how often clients have scanned hbase:meta.
func (h *HBase) MetaScans() (int, error) { return h.tally("hbase:meta") }

// WrittenBatches returns how many batches the regions of a table have committed.
func (h *HBase) WrittenBatches(table string) (int, error) { return h.tally(table) }

func (h *HBase) tally(table string) (int, error) {
	info, err := os.Stat(filepath.Join(h.dir, table+".tally"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return int(info.Size()), nil
}

// Close kills the cluster and deletes its files. It may be called again.
func (h *HBase) Close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.witness != nil {
		err = h.witness.close()
	}
	if h.jvm != nil {
		err = errors.Join(err, h.jvm.close())
	}
	h.ports.release()
	return errors.Join(err, os.RemoveAll(h.dir))
}
