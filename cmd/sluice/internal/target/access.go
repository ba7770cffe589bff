package target

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/internal/textfile"
)

// Mechanisms are the ways to log in. Kafka has them all.
var Mechanisms = []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "kerberos"}

// Access is how to get into a cluster. A target refuses what its system does not offer.
type Access struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// Mechanism is empty for none, or one of Mechanisms.
	Mechanism string
	User      string
	// Secret returns the password or the token. It reads its source each time, so that those can rotate.
	Secret   func() (string, error)
	Kerberos Kerberos

	// TransactionalID, unless empty, has the client write in transactions, on a system that has them.
	TransactionalID string
	// Kafka has the options that only Kafka takes. Its seeds and credentials are filled in from the rest.
	Kafka kafka.Config
}

// Kerberos names the files of a Kerberos login. Without a Keytab it uses the ticket Cache.
type Kerberos struct {
	Config, Keytab, Cache string
	// Service is the servers' service name. Empty means the system's usual one.
	Service string
}

// An offer is the ways into one system.
type offer struct {
	system     string
	tls        bool
	mechanisms []string
	// trusting says that it takes a user's name without proof.
	trusting bool
}

func (o offer) check(access Access) error {
	switch {
	case access.TLS != nil && !o.tls:
		return fmt.Errorf("%s has no TLS", o.system)
	case access.Mechanism == "" && access.User != "" && !o.trusting:
		return fmt.Errorf("--user needs --auth on %s", o.system)
	case access.Mechanism == "" || slices.Contains(o.mechanisms, access.Mechanism):
		return nil
	case len(o.mechanisms) == 0:
		return fmt.Errorf("%s has no authentication", o.system)
	}
	return fmt.Errorf("%s has no --auth %s, only %s", o.system, access.Mechanism, strings.Join(o.mechanisms, ", "))
}

// kerberosClient reads the login's files as they are now. It contacts nobody.
func (a Access) kerberosClient() (*client.Client, error) {
	text, err := textfile.Read(a.Kerberos.Config)
	if err != nil {
		return nil, fmt.Errorf("Kerberos configuration: %w", err)
	}
	realms, err := config.NewFromString(string(text))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("Kerberos configuration: %w", err)
	}
	withoutFAST := client.DisablePAFXFAST(true) // Active Directory does not take it
	if a.Kerberos.Keytab == "" {
		cache := new(credentials.CCache)
		if err := loadKeys("ticket cache", a.Kerberos.Cache, cache.Unmarshal); err != nil {
			return nil, err
		}
		return client.NewFromCCache(cache, realms, withoutFAST)
	}
	keys := keytab.New()
	if err := loadKeys("keytab", a.Kerberos.Keytab, keys.Unmarshal); err != nil {
		return nil, err
	}
	name, realm, _ := strings.Cut(a.User, "@")
	return client.NewWithKeytab(name, cmp.Or(realm, realms.LibDefaults.DefaultRealm), keys, realms, withoutFAST), nil
}

// loadKeys hides what parse says of a damaged file: gokrb5 quotes the keys in its errors, or panics.
func loadKeys(kind, path string, parse func([]byte) error) (err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("Kerberos %s: %w", kind, err)
	}
	defer func() {
		if recover() != nil || err != nil {
			err = fmt.Errorf("%s is not a Kerberos %s", path, kind)
		}
	}()
	return parse(content)
}
