package sluice_test

import (
	"math/big"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func refusalOf[T any]() error { return refusal(sluice.TableConfig[T]{}) }

type stamped struct {
	ID int64 `sluice:",key"`
	time.Time
	Note string
}

func TestATypeThatWouldBeStoredInPartIsRefused(t *testing.T) {
	type host struct {
		Addr netip.Addr `sluice:",omitempty"`
	}
	type sum struct {
		N big.Int `msgpack:",omitempty"`
	}
	type colon struct {
		Total int `sluice:"d:total"`
	}
	type twins struct {
		A, B int `sluice:"x"`
	}
	type shadow struct {
		Origin
		Z int `sluice:"z"`
	}
	type Ring struct{ *Ring }
	type day time.Time
	type address struct {
		ID int64 `sluice:",key"`
		netip.Addr
	}
	for want, err := range map[string]error{
		"field Addr: omitempty would leave out every netip.Addr":              refusalOf[host](),
		"field Sums: field N: omitempty would leave out every big.Int":        refusalOf[struct{ Sums map[string][]*sum }](),
		"field Time: it is embedded, so its MarshalBinary would store it":     refusalOf[*stamped](),
		"field Last: field Time: it is embedded":                              refusalOf[struct{ Last stamped }](),
		`field Total: MessagePack would drop the name "d:total"`:              refusalOf[colon](),
		`fields A and B are both named "x"`:                                   refusalOf[twins](),
		`fields Zone and Z are both named "z"`:                                refusalOf[shadow](),
		"field Ring: it embeds itself":                                        refusalOf[Ring](),
		"field Day: sluice_test.day has no exported field":                    refusalOf[struct{ Day day }](),
		"field reading: a key cannot be behind an embedded pointer":           refusalOf[struct{ *reading }](),
		"field Addr: netip.Addr has no exported field to store; use another ": refusal(sluice.TableConfig[address]{Layout: sluice.AsCells}),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.NoError(t, refusal(sluice.TableConfig[colon]{Codec: sluice.JSON[colon]()}), "another codec has its own rules")
	assert.NoError(t, refusalOf[struct {
		sync.Mutex
		*Origin
	}]())
}

func TestTheRemediesForRefusedTypesComeBackWhole(t *testing.T) {
	type date struct{ time.Time }
	type fixed struct {
		ID    int64 `sluice:",key"`
		Addr  netip.Addr
		Sum   *big.Int  `sluice:",omitempty"`
		At    time.Time `sluice:",omitempty"`
		Day   date
		Total int `sluice:"d:total" msgpack:"'d:total'"`
		Next  *fixed
	}
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		table := tableOf(t, c, sluice.TableConfig[fixed]{})
		want := fixed{1, netip.MustParseAddr("127.0.0.1"), big.NewInt(5), time.Unix(9, 0), date{time.Unix(8, 0).UTC()}, 3, nil}
		put := table.DoOne(t.Context(), sluice.Put, want)
		require.NoError(t, put.Err)
		assert.Contains(t, string(put.Record.Value), "\xa7d:total")
		assert.Equal(t, want, table.DoOne(t.Context(), sluice.Get, fixed{ID: 1}).Value)
	})
}

func TestAnEmbeddedTimeIsOneCellAmongTheOthers(t *testing.T) {
	at := time.Unix(9, 0)
	r := recordOf(t, sluice.TableConfig[stamped]{Layout: sluice.AsCells}, sluice.Put, stamped{1, at, "n"})
	assert.Equal(t, []sluice.Field{sluice.Time("Time", at), sluice.String("Note", "n")}, r.Fields)
}
