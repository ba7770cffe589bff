package clusterurl

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Mechanisms are the ways to log in. Kafka has them all.
var Mechanisms = []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "kerberos"}

// Access is how to get into a cluster.
type Access struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// Mechanism is empty for none, or one of Mechanisms.
	Mechanism string
	User      string
	// Secret returns the password or the token. It reads its file each time, so that those can rotate.
	Secret   func() (string, error)
	Kerberos Kerberos
}

// Kerberos names the files of a Kerberos login, which has either a Keytab or a ticket Cache.
type Kerberos struct {
	Config, Keytab, Cache string
	// Service is the servers' service name. Empty means the system's usual one.
	Service string
}

// accessSettings are the settings from which an Access is made.
type accessSettings struct {
	url                         *URL
	tls                         bool
	ca, cert, key, serverName   string
	mechanism, user, secretFile string
	kerberos                    Kerberos
}

// settings returns those that make sense on the system, so that any other is refused by name.
func (a *accessSettings) settings(system System) map[string]Setting {
	known := map[string]Setting{}
	if system.HasTLS {
		known["tls"], known["tls-server-name"] = Bool(&a.tls), Text(&a.serverName)
		known["tls-ca"], known["tls-cert"], known["tls-key"] = Text(&a.ca), Text(&a.cert), Text(&a.key)
	}
	if len(system.Mechanisms) > 0 {
		known["auth"], known["user"], known["secret-file"] = Text(&a.mechanism), Text(&a.user), Text(&a.secretFile)
	}
	if k := &a.kerberos; slices.Contains(system.Mechanisms, "kerberos") {
		known["kerberos-config"], known["kerberos-service"] = Text(&k.Config), Text(&k.Service)
		known["kerberos-keytab"], known["kerberos-cache"] = Text(&k.Keytab), Text(&k.Cache)
	}
	return known
}

func (a *accessSettings) access(system System) (access Access, err error) {
	a.mechanism = strings.ToLower(a.mechanism)
	if a.mechanism == "" && a.url.password != "" && slices.Equal(system.Mechanisms, []string{"plain"}) {
		a.mechanism = "plain"
	}
	if err := a.checkLogin(system); err != nil {
		return access, err
	}
	access = Access{Mechanism: a.mechanism, User: a.user}
	if access.TLS, err = a.tlsConfig(); err != nil {
		return access, err
	}
	switch a.mechanism {
	case "":
	case "kerberos":
		access.Kerberos = a.kerberos.withDefaults()
	default:
		access.Secret, err = a.secretSource()
	}
	return access, err
}

// checkLogin refuses a setting that would have no effect, rather than connect with less security than was meant.
func (a *accessSettings) checkLogin(system System) error {
	label, hasPassword := a.url.Label, a.url.password != ""
	kerberos := a.mechanism == "kerberos"
	needsSecret := a.mechanism != "" && !kerberos
	needsUser := needsSecret && a.mechanism != "oauthbearer" || a.kerberos.Keytab != ""
	takesSecret := slices.ContainsFunc(system.Mechanisms, func(m string) bool { return m != "kerberos" })
	switch choices := strings.Join(system.Mechanisms, ", "); {
	case a.mechanism != "" && !slices.Contains(system.Mechanisms, a.mechanism):
		return fmt.Errorf("%s must be one of these on %s: %s", label("auth"), system.Name, choices)
	case !takesSecret && (hasPassword || a.secretFile != ""):
		return fmt.Errorf("%s takes no password", system.Name)
	case !kerberos && a.kerberos != Kerberos{}:
		return fmt.Errorf("the kerberos settings need %s kerberos", label("auth"))
	case a.kerberos.Keytab != "" && a.kerberos.Cache != "":
		return fmt.Errorf("%s and %s exclude each other", label("kerberos-keytab"), label("kerberos-cache"))
	case needsUser && a.user == "":
		return fmt.Errorf("%s %s needs %s", label("auth"), a.mechanism, label("user"))
	case a.mechanism == "" && a.user != "" && !system.TrustsUser:
		return fmt.Errorf("%s needs %s, which is one of %s", label("user"), label("auth"), choices)
	case a.mechanism != "" && a.user != "" && !needsUser:
		return fmt.Errorf("%s needs %s with a mechanism that takes a password, or %s", label("user"), label("auth"), label("kerberos-keytab"))
	case !needsSecret && a.secretFile != "":
		return fmt.Errorf("%s needs %s with a mechanism that takes a password or a token", label("secret-file"), label("auth"))
	case !needsSecret && hasPassword:
		return fmt.Errorf("the URL's password needs %s with a mechanism that takes one", label("auth"))
	case hasPassword && a.secretFile != "":
		return fmt.Errorf("the URL's password and %s exclude each other", label("secret-file"))
	}
	return nil
}

// withDefaults fills in where kinit would look.
func (k Kerberos) withDefaults() Kerberos {
	k.Config = cmp.Or(k.Config, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if k.Keytab == "" {
		k.Cache = cmp.Or(k.Cache, strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))
	}
	return k
}
