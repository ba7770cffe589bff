package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/bbolt"
)

const (
	storageQueues = 16
	// storageCommits is the length of a trial, and storageLag how many commits later a value is deleted.
	storageCommits, storageLag = 300, 20
)

// A commitFunc sets and deletes keys, with one sync.
type commitFunc func(set, deleted [][]byte, value []byte) error

// compareStorage gives two libraries the spool's load: each commit appends to every queue, and deletes what was appended earlier.
func compareStorage() error {
	fmt.Println("| Records in a commit | Records under a key | Pebble, thousand records/s | bbolt |\n|---|---|---|---|")
	for _, shape := range [][2]int{{256, 1}, {256, 16}, {4096, 1}, {4096, 64}} {
		trial := func(open func(string) (commitFunc, func() error, error)) diskTrial {
			return func(dir string) (measurement, error) {
				commit, closeDB, err := open(dir)
				if err != nil {
					return measurement{}, err
				}
				m, err := appendAndDelete(commit, shape[0], shape[1])
				return m, errors.Join(err, closeDB())
			}
		}
		rates, err := medianRates(trial(openPebble), trial(openBolt))
		if err != nil {
			return err
		}
		fmt.Printf("| %d | %d | %.0f | %.0f |\n", shape[0], shape[1], rates[0]/1000, rates[1]/1000)
	}
	return nil
}

func appendAndDelete(commit commitFunc, records, perKey int) (m measurement, err error) {
	keysOf := func(n int) (keys [][]byte) {
		for i := 0; i < records/perKey && n >= 0; i++ {
			keys = append(keys, binary.BigEndian.AppendUint64([]byte{byte(i % storageQueues)}, uint64(n*records+i)))
		}
		return keys
	}
	value, start := make([]byte, perKey*len(callValue)), time.Now()
	for n := 0; n < storageCommits && err == nil; n++ {
		err = commit(keysOf(n), keysOf(n-storageLag), value)
	}
	return measurement{Records: int64(storageCommits * records), Wall: time.Since(start)}, err
}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

func openPebble(dir string) (commitFunc, func() error, error) {
	db, err := pebble.Open(dir, &pebble.Options{MemTableSize: 8 << 20, Logger: quietPebble{pebble.DefaultLogger}})
	return func(set, deleted [][]byte, value []byte) (err error) {
		batch := db.NewBatch()
		defer batch.Close()
		for _, key := range set {
			err = errors.Join(err, batch.Set(key, value, nil))
		}
		for _, key := range deleted {
			err = errors.Join(err, batch.Delete(key, nil))
		}
		return errors.Join(err, batch.Commit(pebble.Sync))
	}, func() error { return db.Close() }, err
}

func openBolt(dir string) (commitFunc, func() error, error) {
	db, err := bbolt.Open(filepath.Join(dir, "db"), os.FileMode(0o600), &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	return func(set, deleted [][]byte, value []byte) error {
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("queues"))
			for i := 0; i < len(set) && err == nil; i++ {
				err = bucket.Put(set[i], value)
			}
			for i := 0; i < len(deleted) && err == nil; i++ {
				err = bucket.Delete(deleted[i])
			}
			return err
		})
	}, func() error { return db.Close() }, err
}
