package clusterurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/textfile"
)

// This file reads the certificates and the secret that a URL names.

const maxSecretBytes = 64 << 10

// tlsConfig returns nil for plain text.
func (a *accessSettings) tlsConfig() (*tls.Config, error) {
	label, implied := a.url.Label, a.ca != "" || a.cert != "" || a.serverName != ""
	switch {
	case a.key != "" && a.cert == "":
		return nil, fmt.Errorf("%s needs %s", label("tls-key"), label("tls-cert"))
	case implied && !a.tls && a.url.Value("tls") != "":
		return nil, fmt.Errorf("%s is false, but other TLS settings are given", label("tls"))
	case !implied && !a.tls:
		return nil, nil
	}
	config := &tls.Config{ServerName: a.serverName}
	if a.ca != "" {
		authorities, err := textfile.Read(a.ca)
		if err != nil {
			return nil, a.unreadable("tls-ca", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", label("tls-ca"), a.ca)
		}
	}
	if a.cert == "" {
		return config, nil
	}
	config.GetClientCertificate = a.certificate
	_, err := a.certificate(nil)
	return config, err
}

// certificate reads its files for each connection, so that they can rotate.
func (a *accessSettings) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	certificate, err := textfile.Read(a.cert)
	if err != nil {
		return nil, a.unreadable("tls-cert", err)
	}
	key, err := textfile.Read(cmp.Or(a.key, a.cert))
	if err != nil {
		return nil, a.unreadable("tls-key", err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", a.url.Label("tls-cert"), a.url.Label("tls-key"), err)
	}
	return &pair, nil
}

// secretSource returns the function that gives the secret at each login, and tries it.
func (a *accessSettings) secretSource() (func() (string, error), error) {
	u := a.url
	if a.secretFile != "" {
		read := a.readSecret
		if file, err := os.Stat(a.secretFile); err == nil && !file.Mode().IsRegular() {
			read = sync.OnceValues(read) // A pipe cannot be read again.
		}
		_, err := read()
		return read, err
	}
	if secret := cmp.Or(u.password, os.Getenv(u.SecretVariable)); secret != "" {
		return func() (string, error) { return secret, nil }, nil
	}
	places := "as the URL's password"
	if u.SecretVariable != "" {
		places += ", in $" + u.SecretVariable
	}
	return nil, fmt.Errorf("%s %s needs a secret, %s or in %s", u.Label("auth"), a.mechanism, places, u.Label("secret-file"))
}

func (a *accessSettings) readSecret() (string, error) {
	file, err := os.Open(a.secretFile)
	if err != nil {
		return "", a.unreadable("secret-file", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxSecretBytes+1))
	if err != nil {
		return "", a.unreadable("secret-file", err)
	}
	secret := strings.TrimRight(string(content), "\r\n")
	if secret == "" || len(content) > maxSecretBytes {
		return "", fmt.Errorf("%s must hold from 1 to %d bytes", a.url.Label("secret-file"), maxSecretBytes)
	}
	return secret, nil
}

// unreadable leaves the path out, because a secret or a key is sometimes given in place of its file.
func (a *accessSettings) unreadable(setting string, err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("%s cannot be read: %w", a.url.Label(setting), err)
}
