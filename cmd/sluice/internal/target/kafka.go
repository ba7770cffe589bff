package target

import (
	"context"
	"errors"

	_ "github.com/sluice/sluice/drivers/kafka/kerberos" // It registers kafka://, with every login.
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/kafka/kafkaadmin"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

func (t *Target) addKafkaAdmin(u *clusterurl.URL) {
	dialer := t.Driver.(interface{ Dialer() kafkawire.Dialer }).Dialer()
	cluster := brokers{u.Seeds, dialer, u.Value("transactional-id") != ""}
	t.EnsureTable, t.Mark = cluster.ensureTopic, cluster.mark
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
