package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/fluss/flusswire"
)

// The releases in use. No 1.0 server can be fetched, but FLUSS_SERVER_JAR may name the jar of one.
const (
	FlussServerVersion = "0.9.1-incubating"
	FlussClientVersion = "1.0.0"
)

// The one account on the SASL listener.
const FlussUser, FlussPassword = "alice", "looking-glass"

// A FlussListener is a port that every server opens. A client stays on the listener of its seeds.
type FlussListener string

// The listeners.
const (
	FlussPlain FlussListener = "PLAIN"
	FlussSASL  FlussListener = "SECURE"
	// FlussProxied leads to the tablet servers through [Fluss.Proxy].
	FlussProxied FlussListener = "PROXIED"
)

const flussTabletServers = 2

var arrowFlag = "--add-opens=java.base/java.nio=ALL-UNNAMED"

// FlussConfig describes a cluster.
type FlussConfig struct {
	// Settings add to or replace those of every server.
	Settings map[string]string
	// JavaOpts replace the servers' JVM flags, which favor a quick start over peak speed.
	JavaOpts []string
}

// Fluss is ZooKeeper, a coordinator, and two tablet servers with the ids 0 and 1.
type Fluss struct {
	Proxy *FlussProxy

	config    FlussConfig
	dir       string
	classpath string
	ports     portClaims
	// servers has the tablet servers first.
	servers []*server
	seeds   map[FlussListener][]string
	// modern says that the servers have a disk lock and KV pressure of their own.
	modern bool
}

// StartFluss starts a new cluster and waits until every server knows the others. ctx bounds the start only.
func StartFluss(ctx context.Context, config FlussConfig) (*Fluss, error) {
	if config.JavaOpts == nil {
		config.JavaOpts = quickStartFlags
	}
	f := &Fluss{Proxy: newFlussProxy(), config: config, seeds: map[FlussListener][]string{}}
	if err := f.boot(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Fluss: %w", err), f.Close())
	}
	return f, nil
}

// flussClasspath has one of Fluss's jars, which bundle what they need.
func flussClasspath(ctx context.Context, name, version string) (string, error) {
	return jarSet{name: name + "-" + version, artifacts: []artifact{{"org.apache.fluss", name, version}, stderrLogger}}.resolve(ctx)
}

func flussServerClasspath(ctx context.Context) (string, error) {
	jar := os.Getenv("FLUSS_SERVER_JAR")
	if jar == "" {
		return flussClasspath(ctx, "fluss-server", FlussServerVersion)
	}
	if !filepath.IsAbs(jar) || !exists(jar) {
		return "", fmt.Errorf("FLUSS_SERVER_JAR must be the absolute path of a jar, not %q", jar)
	}
	logger, err := jarSet{name: "logger", artifacts: []artifact{stderrLogger}}.resolve(ctx)
	return jar + string(os.PathListSeparator) + logger, err
}

func (f *Fluss) boot(ctx context.Context) (err error) {
	if err := requireJDK(ctx); err != nil {
		return err
	}
	if f.classpath, err = flussServerClasspath(ctx); err != nil {
		return err
	}
	if f.dir, err = os.MkdirTemp("", "sluice-fluss-"); err != nil {
		return err
	}
	zookeeper, err := f.ports.claim()
	if err != nil {
		return err
	}
	for id := range flussTabletServers + 1 {
		if err := f.addServer(id, zookeeper); err != nil {
			return err
		}
	}
	if err := f.addZooKeeper(zookeeper); err != nil {
		return err
	}
	group, starting := errgroup.WithContext(ctx)
	for _, s := range f.servers {
		group.Go(func() error { return s.start(starting) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	conn, err := flusswire.Dial(ctx, f.seeds[FlussPlain][0], flusswire.TabletServer, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	version, err := conn.Version(flusswire.PutKV)
	f.modern = version >= putKVWithPressure
	return err
}

func (f *Fluss) addZooKeeper(address string) error {
	_, port, _ := net.SplitHostPort(address)
	settings := strings.Join([]string{
		"dataDir=data", "clientPortAddress=127.0.0.1", "clientPort=" + port,
		"tickTime=1000", "maxSessionTimeout=60000", "maxClientCnxns=0", "forceSync=no", "admin.enableServer=false",
	}, "\n")
	program := javaProgram{"org.apache.fluss.shaded.zookeeper3.org.apache.zookeeper.server.ZooKeeperServerMain", f.classpath, quickStartFlags}
	s := &server{home: filepath.Join(f.dir, "zookeeper"), javaArgs: program.commandLine("zoo.cfg")}
	s.ready = s.logged("binding to port")
	return f.add(s, "zoo.cfg", settings)
}

// addServer adds a tablet server, or after the last of those the coordinator.
func (f *Fluss) addServer(id int, zookeeper string) error {
	class, isTablet := "org.apache.fluss.server.coordinator.CoordinatorServer", id < flussTabletServers
	var bound, advertised []string
	for _, listener := range []FlussListener{FlussPlain, FlussSASL, FlussProxied} {
		address, err := f.ports.claim()
		if err != nil {
			return err
		}
		bound = append(bound, string(listener)+"://"+address)
		if listener == FlussProxied && isTablet {
			if address, err = f.Proxy.listen(address); err != nil {
				return err
			}
		}
		advertised = append(advertised, string(listener)+"://"+address)
		f.seeds[listener] = append(f.seeds[listener], address)
	}

	home := filepath.Join(f.dir, strconv.Itoa(id))
	settings := map[string]string{
		"zookeeper.address":                  zookeeper,
		"zookeeper.client.session-timeout":   "30s",
		"bind.listeners":                     strings.Join(bound, ","),
		"advertised.listeners":               strings.Join(advertised, ","),
		"internal.listener.name":             string(FlussPlain),
		"data.dir":                           filepath.Join(home, "data"),
		"remote.data.dir":                    filepath.Join(f.dir, "remote"),
		"server.data-disk.write-limit-ratio": "1.0",
		"security.protocol.map":              string(FlussSASL) + ":SASL",
		"security.sasl.enabled.mechanisms":   "PLAIN",
		"security.sasl.plain.jaas.config": fmt.Sprintf("org.apache.fluss.security.auth.sasl.plain.PlainLoginModule required user_%s=%q;",
			FlussUser, FlussPassword),
	}
	if isTablet {
		class, settings["tablet-server.id"] = "org.apache.fluss.server.tablet.TabletServer", strconv.Itoa(id)
	}
	maps.Copy(settings, f.config.Settings)
	var file strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&file, "%s: %s\n", name, value)
	}

	program := javaProgram{class, f.classpath, slices.Concat(f.config.JavaOpts, []string{arrowFlag, "-Djava.io.tmpdir=" + home})}
	s := &server{home: home, javaArgs: program.commandLine("--configDir", home), ready: knowsAllFlussServers(f.seeds[FlussPlain][id])}
	return f.add(s, "server.yaml", file.String())
}

func (f *Fluss) add(s *server, file, settings string) error {
	f.servers = append(f.servers, s)
	return cmp.Or(os.Mkdir(s.home, 0o755), os.WriteFile(filepath.Join(s.home, file), []byte(settings), 0o644))
}

func knowsAllFlussServers(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		control := flusswire.NewControl([]string{address}, nil)
		defer control.Close()
		m, err := control.Metadata(ctx, nil)
		if err == nil && (m.Coordinator == "" || len(m.Servers) < flussTabletServers) {
			return errors.New("it does not know all servers")
		}
		return err
	}
}

// Seeds returns the addresses of a listener: the tablet servers' in order of id, and then the coordinator's.
func (f *Fluss) Seeds(listener FlussListener) []string { return slices.Clone(f.seeds[listener]) }

// Restart shuts a tablet server down in good order, which moves its leaders, and waits until it serves again.
func (f *Fluss) Restart(ctx context.Context, id int) error {
	if err := f.servers[id].stop(); err != nil {
		return err
	}
	return f.servers[id].start(ctx)
}

// Close kills every server and deletes the cluster's files.
func (f *Fluss) Close() (err error) {
	for _, s := range f.servers {
		err = errors.Join(err, s.close())
	}
	f.Proxy.close()
	f.ports.release()
	return errors.Join(err, os.RemoveAll(f.dir))
}
