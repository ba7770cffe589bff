package kafka_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"hash/fnv"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

// The token is read for each login, so it can rotate while the client runs.
func ExampleConfig_secured() {
	ctx := context.Background()
	client, err := sluice.Open(ctx, kafka.New(kafka.Config{
		Seeds:       []string{"localhost:9093"},
		TLS:         &tls.Config{},
		Compression: kafka.Zstd,
		SASL: oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := os.ReadFile("token")
			return oauth.Auth{Token: string(token)}, err
		}),
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)
}

// This keeps each key in the partition where sarama's default put it.
func ExampleConfig_partitioner() {
	config := kafka.Config{Partitioner: func(r *sluice.Record, partitions int) (int, bool) {
		hash := fnv.New32a()
		hash.Write(r.Key)
		n := int(int32(hash.Sum32())) % partitions
		return max(n, -n), r.Key != nil
	}}
	fmt.Println(config.Partitioner(&sluice.Record{Key: []byte("foobar")}, 13))
	// Output: 8 true
}
