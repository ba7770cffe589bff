package hbase

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/driver"
)

func init() {
	clusterurl.Register("hbase", func(u *clusterurl.URL) (driver.Driver, error) { return fromURL(u, Config{Seeds: u.Seeds}) })
	clusterurl.Register("hbase+zk", func(u *clusterurl.URL) (driver.Driver, error) {
		return fromURL(u, Config{ZooKeeper: u.Seeds, ZooKeeperParent: u.Path})
	})
}

func fromURL(u *clusterurl.URL, config Config) (driver.Driver, error) {
	var protection Protection
	access, err := u.Read(clusterurl.System{
		Name: "HBase", Mechanisms: []string{"kerberos"}, HasTLS: true, HasPath: config.ZooKeeper != nil, TrustsUser: true,
		Settings: map[string]clusterurl.Setting{
			"family":              clusterurl.Text(&config.Family),
			"qualifier":           clusterurl.Text(&config.Qualifier),
			"durability":          clusterurl.Choice(&config.Durability, "table-default", "skip-wal", "async-wal", "sync-wal", "fsync-wal"),
			"ttl":                 clusterurl.Duration(&config.TTL),
			"kerberos-protection": clusterurl.Choice(&protection, "authentication", "integrity", "privacy"),
		},
	})
	if err != nil {
		return nil, err
	}
	config.TLS = access.TLS
	switch k := access.Kerberos; {
	case access.Mechanism != "":
		if k.Service != "" && !strings.Contains(k.Service, "/") {
			k.Service += "/_HOST"
		}
		config.Kerberos = &Kerberos{Config: k.Config, Keytab: k.Keytab, Principal: access.User, Cache: k.Cache, Service: k.Service, Protection: protection}
	case u.Value("kerberos-protection") != "":
		return nil, fmt.Errorf("kerberos-protection needs %s kerberos", u.Label("auth"))
	default:
		config.User = access.User
	}
	return New(config), nil
}
