package hbase

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/network/netio"
)

// Config says how to reach a cluster, and how to write to it. It needs either Seeds or ZooKeeper.
type Config struct {
	_ struct{}
	// Seeds are the host:port addresses of some masters or region servers.
	Seeds []string
	// ZooKeeper, instead of Seeds, has the host:port addresses of the quorum.
	ZooKeeper []string
	// ZooKeeperParent is the cluster's node in ZooKeeper. The default is /hbase.
	ZooKeeperParent string

	// User is who the client says it is without Kerberos, for permissions and
	// quotas. The default is the user who runs the process.
	User string
	// Kerberos, if set, replaces that claim with a proof.
	Kerberos *Kerberos
	// TLS, if set, secures the connections to HBase, which needs 2.6 for it.
	// With Certificates it is mutual. ZooKeeper is read in plain text.
	TLS *tls.Config

	// Family is that of Record.Value, and of fields with a bare name. The default is "d".
	Family string
	// Qualifier is that of Record.Value. The default is "v".
	Qualifier string
	// Durability is that of writes without a [Durability.Field]. The default is the table's.
	Durability Durability
	// TTL is that of cells written without a [TTL] field, from 1ms on. The default is the family's.
	TTL time.Duration
	// ServerTimestamps has no effect.
	//
	// Deprecated: The servers always stamp the writes that have no Timestamp.
	ServerTimestamps bool
}

// Kerberos is a login. Its files are read again for each connection, so they can be replaced while a client runs.
type Kerberos struct {
	_ struct{}
	// Config is the path of krb5.conf. The default is /etc/krb5.conf.
	Config string
	// Keytab is the path of the client's keys, with which it gets new tickets as it needs them.
	Keytab string
	// Principal, such as "alice@EXAMPLE.COM", goes with Keytab. The default is its first.
	Principal string
	// Cache, instead of Keytab, is the path of a ticket cache that something else keeps fresh.
	Cache string
	// Service is the servers' principal, in which _HOST stands for each one's
	// host name. The default is "hbase/_HOST".
	Service string
	// Protection is the least that the client accepts, by default Authentication.
	// It takes the most that a server offers.
	Protection Protection
}

// A Protection is what Kerberos does for a connection, as in hbase.rpc.protection.
type Protection uint8

const (
	// Authentication proves who opened the connection.
	Authentication Protection = iota
	// Integrity also signs all traffic.
	Integrity
	// Privacy also encrypts it.
	Privacy
)

func (c Config) withDefaults() Config {
	c.ZooKeeperParent = cmp.Or(c.ZooKeeperParent, "/hbase")
	c.Family, c.Qualifier = cmp.Or(c.Family, "d"), cmp.Or(c.Qualifier, "v")
	if c.User == "" {
		c.User = strconv.Itoa(os.Getuid()) // a container's user may have no name
		if current, err := user.Current(); err == nil {
			c.User = current.Username
		}
	}
	if c.Kerberos != nil {
		k := *c.Kerberos
		k.Config, k.Service = cmp.Or(k.Config, "/etc/krb5.conf"), cmp.Or(k.Service, "hbase/_HOST")
		c.Kerberos = &k
	}
	return c
}

func (c Config) check() error {
	switch k := c.Kerberos; {
	case len(c.Seeds) == 0 && len(c.ZooKeeper) == 0:
		return errors.New("Config.Seeds is empty; it or Config.ZooKeeper needs at least one host:port")
	case len(c.Seeds) > 0 && len(c.ZooKeeper) > 0:
		return errors.New("Config.Seeds and Config.ZooKeeper are both set; give one")
	case !strings.HasPrefix(c.ZooKeeperParent, "/"):
		return fmt.Errorf("Config.ZooKeeperParent is %q; it must start with /", c.ZooKeeperParent)
	case !validFamily(c.Family):
		return fmt.Errorf("Config.Family is %q; %w", c.Family, errFamily)
	case c.Durability > FsyncWAL:
		return fmt.Errorf("Config.Durability is %d; %w", c.Durability, errDurability)
	case c.TTL != 0 && c.TTL < time.Millisecond:
		return fmt.Errorf("Config.TTL is %v; it must be 0 or at least 1ms", c.TTL)
	case k != nil && (k.Keytab == "") == (k.Cache == ""):
		return errors.New("Config.Kerberos needs either a Keytab or a Cache")
	case k != nil && k.Protection > Privacy:
		return fmt.Errorf("Config.Kerberos.Protection is %d; it must be Authentication, Integrity or Privacy", k.Protection)
	}
	if len(c.ZooKeeper) > 0 {
		return netio.CheckAddrs("ZooKeeper", c.ZooKeeper)
	}
	return netio.CheckAddrs("Seeds", c.Seeds)
}

// writeDefaults are what the config says about records.
type writeDefaults struct {
	// value is the cell of Record.Value. Its family is also that of bare names.
	value column
	writeOptions
}

func (c Config) writeDefaults() *writeDefaults {
	return &writeDefaults{column{c.Family, c.Qualifier}, writeOptions{c.Durability, c.TTL}}
}
