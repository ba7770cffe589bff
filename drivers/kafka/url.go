package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/drivers/kafka/internal/optional"
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

func init() { clusterurl.Register("kafka", fromURL) }

func fromURL(u *clusterurl.URL) (driver.Driver, error) {
	config, idempotent, createTopics := Config{Seeds: u.Seeds}, true, false
	access, err := u.Read(clusterurl.System{Name: "Kafka", Mechanisms: clusterurl.Mechanisms, HasTLS: true, Settings: map[string]clusterurl.Setting{
		"client-id":           clusterurl.Text(&config.ClientID),
		"compression":         clusterurl.Choice(&config.Compression, compressionNames...),
		"acks":                clusterurl.Choice(&config.Acks, "all", "1"),
		"idempotent":          clusterurl.Bool(&idempotent),
		"max-request-bytes":   clusterurl.Bytes(&config.MaxRequestBytes),
		"transactional-id":    clusterurl.Text(&config.TransactionalID),
		"transaction-timeout": clusterurl.Duration(&config.TransactionTimeout),
		"create-topics":       clusterurl.Bool(&createTopics),
	}})
	if err != nil {
		return nil, err
	}
	if config.Acks == LeaderOnly && idempotent && u.Value("idempotent") != "" {
		return nil, fmt.Errorf("%s needs %s all", u.Label("idempotent"), u.Label("acks"))
	}
	config.TLS, config.DisableIdempotence = access.TLS, !idempotent
	if createTopics {
		config.CreateTopics = &TopicConfig{}
	}
	if config.SASL, err = mechanism(access); err != nil {
		return nil, err
	}
	return New(config), nil
}

// mechanism returns one that reads the credentials at each login, or nil for none.
func mechanism(access clusterurl.Access) (sasl.Mechanism, error) {
	scramAuth := func(context.Context) (scram.Auth, error) {
		password, err := access.Secret()
		return scram.Auth{User: access.User, Pass: password}, err
	}
	switch access.Mechanism {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := access.Secret()
			return plain.Auth{User: access.User, Pass: password}, err
		}), nil
	case "scram-sha-256":
		return scram.Sha256(scramAuth), nil
	case "scram-sha-512":
		return scram.Sha512(scramAuth), nil
	case "oauthbearer":
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := access.Secret()
			return oauth.Auth{Token: token}, err
		}), nil
	case "kerberos":
		if optional.Kerberos == nil {
			return nil, errors.New(`auth kerberos needs its package: add import _ "github.com/sluice/sluice/drivers/kafka/kerberos"`)
		}
		return optional.Kerberos(access)
	}
	return nil, nil
}

// Dialer lets this module's commands reach the same cluster in the same way.
func (d kafkaDriver) Dialer() kafkawire.Dialer { return d.config.dialer() }
