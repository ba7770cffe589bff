package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Certificate is a self-signed certificate for 127.0.0.1 and localhost. The same one does for a
// server, for a client, and as the authority that both trust.
type Certificate struct {
	// CertFile and KeyFile are PEM, the key in PKCS #8. KeyStoreFile has the key and then the
	// certificate, which is what Java servers take as a PEM key store.
	CertFile, KeyFile, KeyStoreFile string

	pair tls.Certificate
}

// NewCertificate makes a certificate and writes its files to dir, which must exist.
func NewCertificate(dir string) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "sluice"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:              []string{"localhost"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	c := &Certificate{
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"), KeyStoreFile: filepath.Join(dir, "keystore.pem"),
	}
	if c.pair, err = tls.X509KeyPair(certPEM, keyPEM); err != nil {
		return nil, err
	}
	return c, errors.Join(
		os.WriteFile(c.CertFile, certPEM, 0o644),
		os.WriteFile(c.KeyFile, keyPEM, 0o600),
		os.WriteFile(c.KeyStoreFile, slices.Concat(keyPEM, certPEM), 0o600))
}

// TLS returns a client's config that trusts the certificate.
func (c *Certificate) TLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.pair.Leaf)
	return &tls.Config{RootCAs: roots}
}

// MutualTLS returns a config that also presents the certificate. It does for a Go server too.
func (c *Certificate) MutualTLS() *tls.Config {
	config := c.TLS()
	config.Certificates, config.ClientCAs = []tls.Certificate{c.pair}, config.RootCAs
	return config
}
