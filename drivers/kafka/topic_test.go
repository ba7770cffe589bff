package kafka

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/messages"
)

func TestKeysHashAsInJava(t *testing.T) {
	for key, want := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		route, _, err := apples.Route(&messages.Record{Key: []byte(key)})
		require.NoError(t, err)
		require.EqualValues(t, want&math.MaxInt32, route.Hash, key)
	}
}

func TestOnlyANilKeyIsKeyless(t *testing.T) {
	for _, key := range [][]byte{nil, {}} {
		route, _, err := apples.Route(&messages.Record{Key: key})
		require.NoError(t, err)
		require.Equal(t, key == nil, route.Keyless)
	}
}

func TestWhatKafkaCannotStoreIsRefusedByName(t *testing.T) {
	megabyte := messages.Bytes("h", make([]byte, 1<<20))
	var headers []messages.Field
	for range 100 {
		headers = append(headers, megabyte)
	}
	for want, r := range map[string]*messages.Record{
		"no get":                          {Op: messages.Get},
		"no increment":                    {Op: messages.Increment},
		`header "count" is of kind int64`: {Fields: []messages.Field{messages.Int64("count", 1)}},
		`header "bare" is of kind column`: {Fields: []messages.Field{messages.Column("bare")}},
		`"\xff" is not valid UTF-8`:       {Fields: []messages.Field{messages.Null("\xff")}},
		"timestamp 1969":                  {Timestamp: time.UnixMilli(-1).UTC()},
		"outside Kafka's range":           {Timestamp: time.Unix(1<<60, 0)},
		messages.ErrTooLarge.Error():      {Fields: headers},
	} {
		_, _, err := apples.Route(r)
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyAnotherTopicIDMakesANewTopic(t *testing.T) {
	after := func(known *topic, id byte, partitions int) *topic {
		return newTopic(apples.config, "t", [16]byte{id}, partitions).following(known)
	}
	without := after(nil, 0, 1)
	with := after(without, 1, 1)
	require.NotEmpty(t, with.id)
	require.Equal(t, without.incarnation, with.incarnation)
	require.Same(t, with, after(with, 0, 1))
	require.Same(t, with, after(with, 1, 1))
	grown := after(with, 1, 2)
	require.Equal(t, 2, grown.partitions)
	require.Equal(t, with.incarnation, grown.incarnation)
	require.NotEqual(t, with.incarnation, after(with, 2, 1).incarnation)
}
