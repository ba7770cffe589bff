package target

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/internal/kafka/kafkaadmin"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

var kafkaOffer = offer{system: "Kafka", tls: true, mechanisms: Mechanisms}

func remoteKafka(address string, access Access) (*Target, error) {
	seeds, err := parseSeeds(address)
	if err := cmp.Or(err, kafkaOffer.check(access)); err != nil {
		return nil, err
	}
	config := access.Kafka
	config.Seeds, config.TLS, config.SASL, config.TransactionalID = seeds, access.TLS, kafkaSASL(access), access.TransactionalID
	cluster := brokers{seeds, kafkawire.Dialer{ClientID: config.ClientID, TLS: config.TLS, SASL: config.SASL}, config.TransactionalID != ""}
	return &Target{Driver: kafka.New(config), EnsureTable: cluster.ensureTopic, Mark: cluster.mark}, nil
}

// kafkaSASL returns a mechanism that reads the credentials at each login, or nil for none.
func kafkaSASL(access Access) sasl.Mechanism {
	scramAuth := func(context.Context) (scram.Auth, error) {
		password, err := access.Secret()
		return scram.Auth{User: access.User, Pass: password}, err
	}
	switch access.Mechanism {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := access.Secret()
			return plain.Auth{User: access.User, Pass: password}, err
		})
	case "scram-sha-256":
		return scram.Sha256(scramAuth)
	case "scram-sha-512":
		return scram.Sha512(scramAuth)
	case "oauthbearer":
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := access.Secret()
			return oauth.Auth{Token: token}, err
		})
	case "kerberos":
		return kerberos.Kerberos(func(context.Context) (kerberos.Auth, error) {
			login, err := access.kerberosClient()
			return kerberos.Auth{Client: login, Service: cmp.Or(access.Kerberos.Service, "kafka")}, err
		})
	}
	return nil
}

type brokers struct {
	seeds  []string
	dialer kafkawire.Dialer
	// transactional says that only committed records count as stored.
	transactional bool
}

// admin dials for each job, since a connection would idle through the whole load.
func (b brokers) admin(ctx context.Context, job func(*kafkaadmin.Admin) error) error {
	admin, err := kafkaadmin.Dial(ctx, b.seeds, b.dialer)
	if err != nil {
		return err
	}
	defer admin.Close()
	admin.ReadCommitted = b.transactional
	return job(admin)
}

func (b brokers) ensureTopic(ctx context.Context, topic string, partitions int) error {
	err := b.admin(ctx, func(admin *kafkaadmin.Admin) error { return admin.CreateTopic(ctx, topic, partitions) })
	if errors.Is(err, kafkaadmin.ErrExists) {
		return nil
	}
	return err
}

func (b brokers) mark(ctx context.Context, topic string) (*Mark, error) {
	var marked []int64
	err := b.admin(ctx, func(admin *kafkaadmin.Admin) (err error) {
		marked, err = admin.EndOffsets(ctx, topic)
		return err
	})
	if err != nil {
		return nil, err
	}
	readSince := func(ctx context.Context, visit Visitor) error {
		return b.admin(ctx, func(admin *kafkaadmin.Admin) error {
			ends, err := admin.EndOffsets(ctx, topic)
			if err != nil {
				return err
			}
			starts := make([]int64, len(ends)) // a partition added since the mark is read from 0
			copy(starts, marked)
			return admin.Read(ctx, topic, starts, ends, func(partition int, _ int64, key, value []byte) { visit(partition, key, value) })
		})
	}
	return &Mark{Buckets: len(marked), ReadSince: readSince}, nil
}
