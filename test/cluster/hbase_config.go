package cluster

import (
	"cmp"
	"encoding/xml"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// The releases of HBase that the driver is tested against.
const (
	HBase26 = "2.6.4-hadoop3"
	HBase25 = "2.5.13-hadoop3"
)

// HBaseConfig describes a cluster. The zero value is three region servers of [HBase26].
type HBaseConfig struct {
	Version       string
	RegionServers int
	// Settings add to or replace those of hbase-site.xml.
	Settings map[string]string
	// ClockAhead is how far the servers' clock is ahead of this machine's. It may be negative.
	ClockAhead time.Duration
	// JavaOpts follow the servers' JVM flags, which favor a quick start over peak speed.
	JavaOpts []string
}

func (c HBaseConfig) withDefaults() HBaseConfig {
	c.Version = cmp.Or(c.Version, HBase26)
	c.RegionServers = cmp.Or(c.RegionServers, 3)
	return c
}

func (c HBaseConfig) jars() jarSet {
	return jarSet{
		name:      "hbase-" + c.Version,
		artifacts: []artifact{{"org.apache.hbase", "hbase-server", c.Version}, stderrLogger},
		without:   []string{"slf4j-reload4j", "slf4j-log4j12", "log4j-slf4j-impl"},
	}
}

// hbaseAccessFlags let HBase, as a server or as a client, reach into the JDK.
func hbaseAccessFlags() []string {
	flags := []string{
		"-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
		"--add-exports=java.base/sun.net.dns=ALL-UNNAMED",
		"--add-exports=java.base/sun.net.util=ALL-UNNAMED",
		"--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
	}
	for _, name := range []string{
		"java.io", "java.lang", "java.lang.reflect", "java.nio", "java.util", "java.util.concurrent",
		"jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch",
	} {
		flags = append(flags, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	return flags
}

// site returns hbase-site.xml for a cluster whose files are in dir.
func (c HBaseConfig) site(dir, master, zooKeeper string) ([]byte, error) {
	host, masterPort, _ := net.SplitHostPort(master)
	_, zooKeeperPort, _ := net.SplitHostPort(zooKeeper)
	servers := strconv.Itoa(c.RegionServers)
	settings := map[string]string{
		// Everything runs in one JVM, on the local file system.
		"hbase.cluster.distributed":              "false",
		"hbase.rootdir":                          "file://" + filepath.Join(dir, "data"),
		"hbase.tmp.dir":                          filepath.Join(dir, "tmp"),
		"hadoop.tmp.dir":                         filepath.Join(dir, "tmp"),
		"hbase.unsafe.stream.capability.enforce": "false",
		"hbase.wal.provider":                     "filesystem",
		"hbase.regionserver.abort.timeout":       "86400000", // it would halt the other servers too

		"hbase.zookeeper.quorum":                     host,
		"hbase.zookeeper.property.clientPortAddress": host,
		"hbase.zookeeper.property.clientPort":        zooKeeperPort,
		"hbase.master.ipc.address":                   host,
		"hbase.master.hostname":                      host,
		"hbase.master.port":                          masterPort,
		"hbase.master.info.port":                     "-1",
		"hbase.regionserver.ipc.address":             host,
		"hbase.unsafe.regionserver.hostname":         host,
		"hbase.regionserver.port":                    "0",
		"hbase.regionserver.info.port":               "-1",

		// Regions move only when a test says so, and then without ado.
		"hbase.master.wait.on.regionservers.mintostart": servers,
		"hbase.master.wait.on.regionservers.maxtostart": servers,
		"zookeeper.session.timeout.localHBaseCluster":   "120000",
		"hbase.balancer.period":                         "86400000",
		"hbase.regionserver.msginterval":                "1000",
		"hbase.hfile.compaction.discharger.interval":    "1000",
		"hbase.assignment.dispatch.wait.msec":           "10",
		"hbase.procedure.remote.dispatcher.delay.msec":  "10",

		// Hundreds of regions must fit a small heap.
		"hbase.hregion.memstore.mslab.enabled":    "false",
		"hbase.regionserver.global.memstore.size": "0.2",
		"hfile.block.cache.size":                  "0.05",

		"hbase.coprocessor.region.classes": hbaseFaults,
		"sluice.faults.dir":                dir,
	}
	maps.Copy(settings, c.Settings)

	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var site struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		site.Properties = append(site.Properties, property{name, settings[name]})
	}
	return xml.MarshalIndent(site, "", "  ")
}
