package target

import "crypto/tls"

// Access is how to get into a cluster. A target refuses what its system does not offer.
type Access struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// Mechanism is empty for none, or plain, scram-sha-256, scram-sha-512, oauthbearer or kerberos.
	Mechanism string
	User      string
	// Secret returns the password or the token. It reads its source each time, so that those can rotate.
	Secret   func() (string, error)
	Kerberos Kerberos
}

// Kerberos names the files of a Kerberos login. Without a Keytab it uses the ticket Cache.
type Kerberos struct {
	Config, Keytab, Cache string
	// Service is the servers' service name. Empty means the system's usual one.
	Service string
}
