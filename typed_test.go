package sluice_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

type reading struct {
	Sensor string  `sluice:"sensor,key" json:"sensor"`
	Level  float64 `sluice:"level" json:"level"`
	Note   *string `sluice:"note" json:"note,omitempty"`
}

// withTable runs a test in fake time, which also fails it if a goroutine is left behind.
func withTable(t *testing.T, config embedded.TableConfig, test func(*testing.T, *sluice.Client, *embedded.Table)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		table, err := cluster.CreateTable("t", config)
		require.NoError(t, err)
		client, err := sluice.Open(t.Context(), cluster.Driver(), sluice.WithMemoryLimit(1<<20))
		require.NoError(t, err)
		defer client.Close(t.Context())
		test(t, client, table)
	})
}

func tableOf[T any](t *testing.T, c *sluice.Client, config sluice.TableConfig[T]) *sluice.Table[T] {
	t.Helper()
	table, err := sluice.NewTable(c, "t", config)
	require.NoError(t, err)
	return table
}

// readings has the level i at place i, except for NaN, which JSON cannot encode, at the bad places.
func readings(n int, bad ...int) []reading {
	all := make([]reading, n)
	for i := range all {
		all[i] = reading{Sensor: strconv.Itoa(i), Level: float64(i)}
	}
	for _, i := range bad {
		all[i].Level = math.NaN()
	}
	return all
}

func channelOf[T any](values []T) <-chan T {
	c := make(chan T, len(values))
	for _, v := range values {
		c <- v
	}
	close(c)
	return c
}

var asJSON = sluice.TableConfig[reading]{Codec: sluice.JSON[reading]()}

func TestAValueIsPutFoundAndDeletedInEachLayout(t *testing.T) {
	for name, config := range map[string]sluice.TableConfig[reading]{
		"msgpack": {},
		"JSON":    asJSON,
		"cells":   {Layout: sluice.AsCells},
		"columns": {Layout: sluice.AsColumns, Key: func(r reading) []byte { return []byte(r.Sensor) }},
	} {
		t.Run(name, func(t *testing.T) {
			withTable(t, embedded.TableConfig{Ranged: true}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
				table, stored, key := tableOf(t, c, config), reading{"a", 1.5, new("wet")}, reading{Sensor: "a", Level: 9}
				require.NoError(t, table.DoOne(t.Context(), sluice.Put, stored).Err)
				got := <-table.Stream(t.Context(), sluice.Get, channelOf([]reading{key}))
				assert.True(t, got.Found)
				assert.Equal(t, stored, got.Value)

				require.NoError(t, table.DoOne(t.Context(), sluice.Delete, key).Err)
				got = table.DoOne(t.Context(), sluice.Get, key)
				require.NoError(t, got.Err)
				assert.False(t, got.Found)
				assert.Equal(t, key, got.Value)
			})
		})
	}
}

func TestATableOfPointersReturnsNewValuesAndRefusesNil(t *testing.T) {
	for _, layout := range []sluice.Layout{sluice.AsValue, sluice.AsCells} {
		withTable(t, embedded.TableConfig{Ranged: true}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
			table, key := tableOf(t, c, sluice.TableConfig[*reading]{Layout: layout}), &reading{Sensor: "a"}
			results := table.Do(t.Context(), sluice.Put, []*reading{nil, {Sensor: "a", Level: 2}})
			assert.ErrorContains(t, results[0].Err, "the pointer is nil")
			assert.NoError(t, results[1].Err)
			assert.Equal(t, &reading{Sensor: "a", Level: 2}, table.DoOne(t.Context(), sluice.Get, key).Value)
			assert.Zero(t, key.Level)
		})
	}
}

func TestAValueThatCannotBeEncodedFailsAlone(t *testing.T) {
	withTable(t, embedded.TableConfig{Buckets: 4}, func(t *testing.T, c *sluice.Client, stored *embedded.Table) {
		seen := map[string]int{}
		for r := range tableOf(t, c, asJSON).Stream(t.Context(), sluice.Put, channelOf(readings(5000, 7))) {
			if seen[r.Value.Sensor]++; r.Value.Sensor != "7" {
				require.NoError(t, r.Err)
				continue
			}
			assert.Equal(t, sluice.NotApplied, r.Outcome)
			assert.EqualError(t, r.Err, `sluice: table "t", attempts 0, outcome not applied: cannot encode sluice_test.reading: field Level: json: unsupported value: NaN`)
			assert.False(t, sluice.Retriable(r.Err))
		}
		assert.Len(t, seen, 5000)
		assert.Equal(t, 1, seen["7"])
		assert.EqualValues(t, 4999, stored.Counters().Stored)
		assert.EqualValues(t, 1, c.Stats().Refused.Invalid)
	})
}

func TestAValueThatCannotBeEncodedStopsAnOrderedStreamInItsPlace(t *testing.T) {
	withTable(t, embedded.TableConfig{Buckets: 4}, func(t *testing.T, c *sluice.Client, stored *embedded.Table) {
		stored.Bucket(0).LockDisk(true) // earlier values are still under way when the bad one is met
		time.AfterFunc(time.Second, func() { stored.Bucket(0).LockDisk(false) })
		place := 0
		for r := range tableOf(t, c, asJSON).Stream(t.Context(), sluice.Put, channelOf(readings(100, 40, 60)), sluice.InOrder()) {
			require.Equal(t, strconv.Itoa(place), r.Value.Sensor)
			switch {
			case place < 40:
				assert.NoError(t, r.Err)
			case place == 40:
				assert.ErrorContains(t, r.Err, "cannot encode")
			default:
				assert.ErrorIs(t, r.Err, sluice.ErrAborted, place)
			}
			place++
		}
		assert.Equal(t, 100, place)
		assert.EqualValues(t, 40, stored.Counters().Stored)
	})
}

func TestAStreamOfValuesThatShedsKeepsHealthyBucketsFlowing(t *testing.T) {
	withTable(t, embedded.TableConfig{Buckets: 2}, func(t *testing.T, c *sluice.Client, stored *embedded.Table) {
		locked, in, shed := stored.Bucket(0), make(chan reading), 0
		locked.LockDisk(true)
		go func() {
			defer close(in)
			for _, r := range readings(8000) {
				in <- r
				time.Sleep(100 * time.Microsecond)
			}
			locked.LockDisk(false)
		}()
		for r := range tableOf(t, c, asJSON).Stream(t.Context(), sluice.Put, in, sluice.Shed()) {
			if r.Err != nil {
				require.ErrorIs(t, r.Err, sluice.ErrFull)
				require.Equal(t, locked.ID(), r.Bucket)
				shed++
			}
		}
		assert.Positive(t, shed)
		assert.EqualValues(t, 8000-shed, stored.Counters().Stored)
	})
}

func TestACancelledStreamAnswersEveryValueThatItTook(t *testing.T) {
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		ctx, cancel := context.WithCancel(t.Context())
		in, answered := channelOf(readings(20_000)), 0
		out := tableOf(t, c, asJSON).Stream(ctx, sluice.Put, in)
		time.Sleep(time.Second)
		assert.Positive(t, len(in), "unread results stop the input")
		cancel()
		for range out {
			answered++
		}
		assert.Equal(t, 20_000-len(in), answered)
	})
}

func TestAStoredValueOfAnotherFormatFailsItsGet(t *testing.T) {
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		require.NoError(t, c.DoOne(t.Context(), &sluice.Record{Table: "t", Key: []byte("k"), Value: []byte("123")}).Err)
		table := tableOf(t, c, sluice.TableConfig[int]{Key: func(int) []byte { return []byte("k") }})
		got := table.DoOne(t.Context(), sluice.Get, 5)
		assert.ErrorContains(t, got.Err, "cannot decode int: 2 bytes follow")
		assert.Equal(t, sluice.NotApplied, got.Outcome)
		assert.Equal(t, 5, got.Value)
		assert.Equal(t, "123", string(got.Result.Value))
	})
}

var errOdd = errors.New("odd")

// fussyCodec encodes 0 as no bytes, refuses odd numbers and panics at negative ones.
type fussyCodec struct{}

func (fussyCodec) Decode(data []byte) (int, error) { return int(data[0]), nil }

func (fussyCodec) Encode(n int) ([]byte, error) {
	if n%2 == 1 {
		return nil, errOdd
	}
	return append([]byte(nil), make([]byte, n)...), nil
}

func TestAUsersCodecFailsOnlyTheValueThatItChokesOn(t *testing.T) {
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		table := tableOf(t, c, sluice.TableConfig[int]{Codec: fussyCodec{}, Key: func(n int) []byte { return []byte{byte(n)} }})
		results := table.Do(t.Context(), sluice.Put, []int{1, -2, 0})
		assert.ErrorIs(t, results[0].Err, errOdd)
		assert.ErrorContains(t, results[1].Err, "cannot encode int: panic")
		assert.NoError(t, results[2].Err)
		assert.NotNil(t, results[2].Record.Value, "an empty value is no tombstone")
		assert.ErrorContains(t, table.DoOne(t.Context(), sluice.Get, 0).Err, "cannot decode int: panic")
	})
}

func TestAnOperationThatValuesLackIsRefusedByName(t *testing.T) {
	keyless := tableOf(t, new(sluice.Client), sluice.TableConfig[string]{})
	_, err := keyless.Record(sluice.Increment, "x")
	assert.ErrorContains(t, err, "not increment")
	_, err = keyless.Record(sluice.Get, "x")
	assert.ErrorContains(t, err, "a get needs a field tagged as the key")
}

func refusal[T any](config sluice.TableConfig[T]) error {
	_, err := sluice.NewTable(new(sluice.Client), "t", config)
	return err
}

func TestABadTypeOrConfigurationIsRefusedByName(t *testing.T) {
	type twoKeys struct {
		A, B string `sluice:",key"`
	}
	type floatKey struct {
		F float64 `sluice:",key"`
	}
	type keyless struct{ Inbox chan int }
	assert.EqualError(t, refusal(sluice.TableConfig[keyless]{Layout: sluice.AsColumns}),
		`sluice: table "t" of sluice_test.keyless: field Inbox: a column cannot hold chan int`)
	assert.ErrorContains(t, refusal(sluice.TableConfig[twoKeys]{}), "fields A and B are both keys, and TableConfig.Key is not set")
	assert.NoError(t, refusal(sluice.TableConfig[twoKeys]{Layout: sluice.AsColumns}))
	assert.ErrorContains(t, refusal(sluice.TableConfig[floatKey]{}), "key F is not a string, bytes or an integer")
	assert.ErrorContains(t, refusal(sluice.TableConfig[struct{ N int }]{Layout: sluice.AsCells}), "no field is tagged as the key")
	assert.ErrorContains(t, refusal(sluice.TableConfig[int]{Layout: sluice.AsCells}), "not a struct")
	assert.ErrorContains(t, refusal(sluice.TableConfig[int]{Layout: 9}), "Layout is 9")
	assert.ErrorContains(t, refusal(sluice.TableConfig[reading]{Layout: sluice.AsCells, Codec: asJSON.Codec}), "only with AsValue")
}
