package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/internal/textfile"
)

const (
	// secretVariable holds a password or a token. No flag does, since other users can see a command line.
	secretVariable = "SLUICE_SECRET"
	maxSecretBytes = 64 << 10
)

// accessFlags say how to get into a cluster.
type accessFlags struct {
	tls                         bool
	ca, cert, key, serverName   string
	mechanism, user, secretFile string
	kerberos                    target.Kerberos
}

func (f *accessFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.tls, "tls", false, "use TLS; the other --tls flags imply it")
	flags.StringVar(&f.ca, "tls-ca", "", "PEM `file` of the authorities to trust (default: the system's)")
	flags.StringVar(&f.cert, "tls-cert", "", "PEM `file` of this client's certificate, for mutual TLS")
	flags.StringVar(&f.key, "tls-key", "", "PEM `file` of its key (default: the certificate's file)")
	flags.StringVar(&f.serverName, "tls-server-name", "", "`name` that the servers' certificates must have (default: each server's host)")
	flags.StringVar(&f.mechanism, "auth", "", "`mechanism` to log in with: "+strings.Join(target.Mechanisms, ", "))
	flags.StringVar(&f.user, "user", "", "`name` to log in with, or on HBase without --auth to go by (default there: the user of this process)")
	flags.StringVar(&f.secretFile, "secret-file", "", "`file` with the password or token, read at each login (default: $"+secretVariable+")")
	flags.StringVar(&f.kerberos.Config, "kerberos-config", "", "krb5.conf `file` (default: $KRB5_CONFIG, or /etc/krb5.conf)")
	flags.StringVar(&f.kerberos.Keytab, "kerberos-keytab", "", "keytab `file` (default: use the ticket cache)")
	flags.StringVar(&f.kerberos.Cache, "kerberos-cache", "", "ticket cache `file` (default: $KRB5CCNAME, or /tmp/krb5cc_UID)")
	flags.StringVar(&f.kerberos.Service, "kerberos-service", "", "service `name` of the servers (default: the system's usual one)")
}

// access refuses a flag that would have no effect, rather than connect with less security than was meant.
func (f *accessFlags) access() (access target.Access, err error) {
	if err := f.check(); err != nil {
		return access, err
	}
	access = target.Access{Mechanism: f.mechanism, User: f.user}
	if access.TLS, err = f.tlsConfig(); err != nil {
		return access, err
	}
	switch f.mechanism {
	case "":
	case "kerberos":
		access.Kerberos = f.kerberosFiles()
	default:
		access.Secret = f.secret
		if file, err := os.Stat(f.secretFile); err == nil && !file.Mode().IsRegular() {
			access.Secret = sync.OnceValues(f.secret) // a pipe cannot be read again
		}
		_, err = access.Secret()
	}
	return access, err
}

func (f *accessFlags) check() error {
	kerberos := f.mechanism == "kerberos"
	needsSecret := f.mechanism != "" && !kerberos
	needsUser := needsSecret && f.mechanism != "oauthbearer" || f.kerberos.Keytab != ""
	switch {
	case f.mechanism != "" && !slices.Contains(target.Mechanisms, f.mechanism):
		return fmt.Errorf("--auth must be one of %s", strings.Join(target.Mechanisms, ", "))
	case !kerberos && f.kerberos != target.Kerberos{}:
		return errors.New("the --kerberos flags need --auth kerberos")
	case f.kerberos.Keytab != "" && f.kerberos.Cache != "":
		return errors.New("--kerberos-keytab and --kerberos-cache exclude each other")
	case needsUser && f.user == "":
		return fmt.Errorf("--auth %s needs --user", f.mechanism)
	case !needsUser && f.user != "" && f.mechanism != "":
		return errors.New("--user needs --auth with a mechanism that takes a password, or --kerberos-keytab")
	case !needsSecret && f.secretFile != "":
		return errors.New("--secret-file needs --auth with a mechanism that takes a password or a token")
	case f.key != "" && f.cert == "":
		return errors.New("--tls-key needs --tls-cert")
	}
	return nil
}

// tlsConfig returns nil for plain text.
func (f *accessFlags) tlsConfig() (*tls.Config, error) {
	if !f.tls && f.ca == "" && f.cert == "" && f.serverName == "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: f.serverName}
	if f.ca != "" {
		authorities, err := textfile.Read(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", f.ca)
		}
	}
	if f.cert == "" {
		return config, nil
	}
	config.GetClientCertificate = f.certificate
	_, err := f.certificate(nil)
	return config, err
}

// certificate reads its files for each connection, so that they can rotate.
func (f *accessFlags) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	certificate, err := textfile.Read(f.cert)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := textfile.Read(cmp.Or(f.key, f.cert))
	if err != nil {
		return nil, fmt.Errorf("--tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &pair, nil
}

func (f *accessFlags) secret() (string, error) {
	if f.secretFile == "" {
		if secret := os.Getenv(secretVariable); secret != "" {
			return secret, nil
		}
		return "", fmt.Errorf("--auth %s needs a secret, in $%s or in --secret-file", f.mechanism, secretVariable)
	}
	file, err := os.Open(f.secretFile)
	if err != nil {
		return "", fmt.Errorf("--secret-file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxSecretBytes+1))
	if err != nil {
		return "", fmt.Errorf("--secret-file: %w", err)
	}
	secret := strings.TrimRight(string(content), "\r\n")
	if secret == "" || len(content) > maxSecretBytes {
		return "", fmt.Errorf("--secret-file must hold from 1 to %d bytes", maxSecretBytes)
	}
	return secret, nil
}

// kerberosFiles fills in where kinit would look.
func (f *accessFlags) kerberosFiles() target.Kerberos {
	files := f.kerberos
	files.Config = cmp.Or(files.Config, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if files.Keytab == "" {
		files.Cache = cmp.Or(files.Cache, strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))
	}
	return files
}
