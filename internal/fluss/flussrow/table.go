package flussrow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A Table is what a table's description says about its bytes.
type Table struct {
	*Schema
	// Format is that of the rows that clients write: the log's, or with a primary key the KV store's.
	Format Format
	Codec  Codec
	// StoredKey is the primary key without the partition columns.
	StoredKey, BucketKey, PartitionKey Key
	Buckets                            int
	Properties                         map[string]string
	// PrefixKey is the bucket key as it begins the StoredKey. If it does not, NoPrefixKey says why.
	PrefixKey   Key
	NoPrefixKey error
	// Retention is nil unless the server drops old partitions.
	Retention *Retention
}

// ParseTable reads a table as the server describes it. It refuses one that we could not write as the Java client does.
func ParseTable(text []byte) (*Table, error) {
	var described struct {
		Schema       json.RawMessage   `json:"schema"`
		PartitionKey []string          `json:"partition_key"`
		BucketKey    []string          `json:"bucket_key"`
		Buckets      int               `json:"bucket_count"`
		Properties   map[string]string `json:"properties"`
	}
	if err := json.Unmarshal(text, &described); err != nil {
		return nil, fmt.Errorf("the table's description: %w", err)
	}
	schema, err := ParseSchema(described.Schema)
	if err != nil {
		return nil, err
	}
	t := &Table{Schema: schema, Buckets: described.Buckets, Properties: described.Properties}
	if err := t.parseFormat(); err != nil {
		return nil, err
	}
	if err := t.parseKeys(described.BucketKey, described.PartitionKey); err != nil {
		return nil, err
	}
	if t.Retention, err = parseRetention(t.Properties, described.PartitionKey); err != nil {
		return nil, err
	}
	return t, nil
}

// HasPrimaryKey tells a primary-key table from a log table.
func (t *Table) HasPrimaryKey() bool { return len(t.PrimaryKey) > 0 }

// IsPartitioned reports whether the rows live in partitions.
func (t *Table) IsPartitioned() bool { return len(t.PartitionKey.Columns) > 0 }

func (t *Table) parseFormat() (err error) {
	if t.HasPrimaryKey() {
		name := cmp.Or(t.Properties["table.kv.format"], "COMPACTED")
		t.Format, err = ParseFormat(name)
		if t.Format == Arrow {
			return fmt.Errorf("the KV format %q is not supported", name)
		}
		return err
	}
	if t.Format, err = ParseFormat(cmp.Or(t.Properties["table.log.format"], "ARROW")); err != nil {
		return err
	}
	t.Codec, err = ParseCodec(cmp.Or(t.Properties["table.log.arrow.compression.type"], "ZSTD"))
	return err
}

func (t *Table) parseKeys(bucketKey, partitionKey []string) error {
	lake, err := ParseLake(t.Properties["table.datalake.format"])
	if err != nil {
		return err
	}
	stored := slices.DeleteFunc(slices.Clone(t.PrimaryKey), func(name string) bool { return slices.Contains(partitionKey, name) })
	if len(bucketKey) == 0 {
		bucketKey = stored
	}
	if t.PartitionKey, err = t.Row.Key(partitionKey, NoLake); err != nil {
		return err
	}
	if t.BucketKey, err = t.Row.Key(bucketKey, lake); err != nil {
		return err
	}
	switch version := t.Properties["table.kv.format-version"]; version {
	case "", "1":
	case "2":
		if !slices.Equal(bucketKey, stored) {
			lake = NoLake // only a compacted key can be looked up by its prefix
		}
	default:
		return fmt.Errorf("version %q of the KV format is not supported", version)
	}
	t.PrefixKey = Key{Columns: t.BucketKey.Columns, row: t.Row}
	t.NoPrefixKey = checkPrefix(bucketKey, stored, lake)
	t.StoredKey, err = t.Row.Key(stored, lake)
	return err
}

// checkPrefix says why the bytes of a stored key, encoded for that lake, do not begin with its bucket key and go on.
func checkPrefix(bucketKey, stored []string, lake Lake) error {
	switch {
	case slices.Equal(bucketKey, stored):
		return fmt.Errorf("its bucket key %q is the whole primary key, so use a plain get", bucketKey)
	case len(bucketKey) > len(stored) || !slices.Equal(bucketKey, stored[:len(bucketKey)]):
		return fmt.Errorf("its bucket key %q is not a prefix of its primary key %q", bucketKey, stored)
	case lake != NoLake:
		return errors.New("its table.kv.format-version is 1, which stores keys in the lake's encoding")
	default:
		return nil
	}
}
