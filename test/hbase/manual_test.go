//go:build clusters

package hbase

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
)

func manualsFirstSnippet(ctx context.Context, seeds []string) error {
	client, err := sluice.Open(ctx, hbase.New(hbase.Config{Seeds: seeds})) // []string{"master1:16000", "master2:16000"}
	if err != nil {
		return err
	}
	defer client.Close(context.WithoutCancel(ctx))

	results := client.Do(ctx, []*sluice.Record{
		{Table: "shop:users", Key: []byte("alice"), Fields: []sluice.Field{sluice.String("d:email", "a@example.com"), hbase.TTL(time.Hour)}},
		{Table: "shop:users", Key: []byte("alice"), Op: sluice.Increment, Fields: []sluice.Field{sluice.Int64("d:visits", 1)}},
	})
	return errors.Join(results[0].Err, results[1].Err)
}

func TestTheManualsSnippetsWriteARowAndNameAnException(t *testing.T) {
	s := newScene(t, newer.get(t))
	s.table = "shop:users"
	s.NoError(s.hbase.CreateNamespace(s.ctx, "shop"))
	admin := hbaseadmin.Of(hbase.New(hbase.Config{Seeds: s.hbase.Seeds()}))
	s.NoError(admin.CreateTable(s.ctx, s.table, hbaseadmin.Schema{Families: []string{"d"}}))
	s.NoError(manualsFirstSnippet(s.ctx, s.hbase.Seeds()))
	s.Equal(map[string]string{"alice/d:email": "a@example.com", "alice/d:visits": "\x00\x00\x00\x00\x00\x00\x00\x01"}, s.javaSees())

	result := s.client.DoOne(s.ctx, s.record(sluice.Put, "alice", sluice.String("absent:email", "")))
	e, ok := errors.AsType[*hbase.Exception](result.Err)
	noFamily := ok && e.Name() == "NoSuchColumnFamilyException"
	s.True(noFamily, "%v", result.Err)
}
