package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// KerberosRealm is the realm of every [KDC].
const KerberosRealm = "SLUICE.TEST"

var kerbyJars = jarSet{name: "kerby", artifacts: []artifact{{"org.apache.kerby", "kerb-simplekdc", "2.0.3"}, stderrLogger}}

// KDC is a running Kerberos key distribution center, Apache Kerby's. It takes TCP only, and asks for no pre-authentication.
type KDC struct {
	principals []string
	password   string
	server     server
	ports      portClaims
}

// StartKDC starts a KDC that knows the principals, which are given without the realm:
// "alice", or "kafka/127.0.0.1" for a service. ctx bounds the start only.
func StartKDC(ctx context.Context, principals ...string) (*KDC, error) {
	k := &KDC{principals: slices.Clone(principals), password: rand.Text()}
	if err := k.boot(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a KDC: %w", err), k.Close())
	}
	return k, nil
}

func (k *KDC) boot(ctx context.Context) error {
	if err := requireJDK(ctx); err != nil {
		return err
	}
	classpath, err := kerbyJars.resolve(ctx)
	if err != nil {
		return err
	}
	program, err := compileJava(ctx, "Kdc", classpath)
	if err != nil {
		return err
	}
	if k.server.home, err = os.MkdirTemp("", "sluice-kdc-"); err != nil {
		return err
	}
	address, err := k.ports.claim()
	if err != nil {
		return err
	}
	if err := os.WriteFile(k.ConfigFile(), fmt.Appendf(nil, krb5Conf, KerberosRealm, address), 0o644); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)
	k.server.javaArgs = program.commandLine(append([]string{KerberosRealm, port, k.password}, k.principals...)...)
	k.server.ready = k.server.logged("KDC started")
	return k.server.start(ctx)
}

const krb5Conf = `[libdefaults]
  default_realm = %[1]s
  udp_preference_limit = 1
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  default_tkt_enctypes = aes128-cts-hmac-sha1-96
  default_tgs_enctypes = aes128-cts-hmac-sha1-96
  permitted_enctypes = aes128-cts-hmac-sha1-96

[realms]
  %[1]s = {
    kdc = %[2]s
  }
`

// ConfigFile returns the path of a krb5.conf that suits both Go and Java.
func (k *KDC) ConfigFile() string { return filepath.Join(k.server.home, "clients.conf") }

// JavaOpts returns the default flags of a server's JVM, and one more that makes it use this KDC.
func (k *KDC) JavaOpts() []string {
	return append(slices.Clone(quickStartFlags), "-Djava.security.krb5.conf="+k.ConfigFile())
}

// Password returns the password that every principal has.
func (k *KDC) Password() string { return k.password }

// Keytab returns the path of a file with the keys of one of the principals.
func (k *KDC) Keytab(principal string) string { return k.fileOf(principal, ".keytab") }

// TicketCache returns the path of a file with a ticket of one of the principals, as kinit would leave it.
func (k *KDC) TicketCache(principal string) string { return k.fileOf(principal, ".ccache") }

// fileOf names a file that does not exist if the principal does not.
func (k *KDC) fileOf(principal, extension string) string {
	return filepath.Join(k.server.home, strconv.Itoa(slices.Index(k.principals, principal))+extension)
}

// Close kills the KDC and deletes its files.
func (k *KDC) Close() error {
	err := k.server.close()
	k.ports.release()
	return errors.Join(err, os.RemoveAll(k.server.home))
}
