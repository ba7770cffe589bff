package sluice_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"strings"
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

// putError returns why v cannot be put with the codec, or with the default one if that is nil.
func putError[T any](t *testing.T, codec sluice.Codec[T], v T) error {
	_, err := tableOf(t, new(sluice.Client), sluice.TableConfig[T]{Codec: codec}).Record(sluice.Put, v)
	return err
}

func jsonError[T any](t *testing.T, v T) error { return putError(t, sluice.JSON[T](), v) }

// A label decodes itself from text. A struct that embeds it inherits that.
type label struct{ Text string }

func (l *label) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, (*struct{ Text string })(l))
}

// A period inherits IsZero, but no marshaler.
type (
	Start  struct{ Day int }
	period struct {
		Start
		Days int
	}
)

func (s Start) IsZero() bool { return s.Day == 0 }

func TestAValueThatWouldNotComeBackIsRefusedAtItsPut(t *testing.T) {
	at := time.Unix(9, 0).UTC()
	type held struct {
		Any any `sluice:",omitempty"`
	}
	type shadow struct {
		Origin
		Zone string
	}
	type labelled struct {
		label
		Count int
	}
	type twoMarshalers struct {
		time.Time
		big.Int
	}
	type visit struct {
		time.Time
		netip.Addr
	}
	type secretive struct {
		Secret string `sluice:"-"`
	}
	type trip struct {
		When period `sluice:",omitempty" json:",omitzero"`
	}
	type keys struct{ Seen map[time.Time]bool }
	for want, errs := range map[string][]error{
		"field Note: it would be lost": {
			jsonError(t, stamped{Time: at, Note: "n"}), jsonError(t, []*stamped{{Note: "n"}}),
			jsonError(t, struct{ stamped }{stamped{Note: "n"}}), jsonError(t, held{stamped{Note: "n"}}),
		},
		"field Addr: it would be lost":                        {jsonError(t, visit{at, netip.IPv6Loopback()})},
		"field Count: it would be lost":                       {jsonError(t, labelled{Count: 1})},
		"field Time: it is embedded":                          {jsonError(t, twoMarshalers{Time: at}), putError(t, nil, held{stamped{}})},
		"field Zone: JSON would leave it out":                 {jsonError(t, shadow{Origin: Origin{1}})},
		"field Note: JSON would change a string":              {jsonError(t, reading{Note: new("\xff")})},
		"field Any: JSON would move a time":                   {jsonError(t, held{at.In(time.FixedZone("LMT", 1172))})},
		"field Any: a big.Int in a map or an interface":       {jsonError(t, held{map[string]big.Int{"n": *big.NewInt(1)}})},
		"field Any: errors.errorString has no exported field": {jsonError(t, held{errors.New("x")}), putError(t, nil, held{errors.New("x")})},
		"field Any: an interface holds sluice_test.secretive": {jsonError(t, held{secretive{}})},
		"field Any: omitempty would leave out every":          {putError(t, nil, held{netip.IPv6Loopback()})},
		"field Any: msgpack: Encode(unsupported complex128)":  {putError(t, nil, held{1i})},
		"field When: it would be left out with its Days":      {jsonError(t, trip{period{Days: 2}}), putError(t, nil, trip{period{Days: 2}})},
		"field Seen: two keys of the map":                     {putError(t, nil, keys{map[time.Time]bool{at: true, at.In(time.FixedZone("", 60)): false}})},
	} {
		for _, err := range errs {
			assert.ErrorContains(t, err, want)
		}
	}
	assert.NoError(t, jsonError(t, shadow{Zone: "only the outer one is set"}))
	assert.NoError(t, jsonError(t, stamped{Time: at}))
}

// An event overrides the marshaler that it would inherit, as is the custom.
type event struct {
	time.Time
	Name   string
	Secret string `sluice:"-"`
}

func (e event) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"At": e.Time, "Name": e.Name, "Secret": e.Secret})
}

func TestJSONLeavesOutWhatIsTaggedSoAndStillReadsIt(t *testing.T) {
	type login struct {
		User     string
		Password string `json:"password" sluice:"-"`
	}
	type session struct {
		Origin `sluice:"-"`
		Logins map[int][]*login
		Last   event
	}
	codec := sluice.JSON[session]()
	data, err := codec.Encode(session{Origin{1}, map[int][]*login{7: {{"ann", "pw"}, nil}}, event{time.Unix(0, 0).UTC(), "in", "pw"}})
	require.NoError(t, err)
	assert.Equal(t, `{"Last":{"At":"1970-01-01T00:00:00Z","Name":"in"},"Logins":{"7":[{"User":"ann"},null]}}`, string(data))

	got, err := codec.Decode([]byte(`{"Zone":1,"Logins":{"7":[{"User":"ann","password":"pw"}]}}`))
	require.NoError(t, err)
	assert.Equal(t, session{Origin: Origin{1}, Logins: map[int][]*login{7: {{"ann", "pw"}}}}, got)
}

func TestAGetByAnotherKeyKeepsTheStoredKeyField(t *testing.T) {
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		byNote := tableOf(t, c, sluice.TableConfig[reading]{Key: func(r reading) []byte { return []byte(*r.Note) }})
		want := reading{"a", 1, new("n")}
		require.NoError(t, byNote.DoOne(t.Context(), sluice.Put, want).Err)
		assert.Equal(t, want, byNote.DoOne(t.Context(), sluice.Get, reading{Note: new("n")}).Value)
	})
}

func TestANarrowerTypeFailsItsGetByTheNameOfTheField(t *testing.T) {
	type count[N any] struct {
		ID int `sluice:",key"`
		N  N   `sluice:"n"`
	}
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		require.NoError(t, tableOf(t, c, sluice.TableConfig[count[int64]]{}).DoOne(t.Context(), sluice.Put, count[int64]{1, 3e9}).Err)
		got := tableOf(t, c, sluice.TableConfig[count[int32]]{}).DoOne(t.Context(), sluice.Get, count[int32]{ID: 1})
		assert.ErrorContains(t, got.Err, "field N: 3000000000 does not fit int32")
		assert.Equal(t, sluice.NotApplied, got.Outcome)
	})
}

func TestColumnsNestThirtyTwoDeep(t *testing.T) {
	type deep[E any] struct {
		Lists [][][][][][][][][][][][][][][][][][][][][][][][][][][][][][][][]E
	}
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		lists := func(n int) []byte {
			return []byte(`{"Lists":` + strings.Repeat("[", n) + "7" + strings.Repeat("]", n) + "}")
		}
		var deepest deep[int]
		require.NoError(t, json.Unmarshal(lists(32), &deepest))
		table := tableOf(t, c, sluice.TableConfig[deep[int]]{Layout: sluice.AsColumns, Key: func(deep[int]) []byte { return []byte("k") }})
		require.NoError(t, table.DoOne(t.Context(), sluice.Put, deepest).Err)
		assert.Equal(t, deepest, table.DoOne(t.Context(), sluice.Get, deep[int]{}).Value)

		var deeper deep[[]int]
		require.NoError(t, json.Unmarshal(lists(33), &deeper))
		refusal := tableOf(t, c, sluice.TableConfig[deep[[]int]]{Layout: sluice.AsColumns}).DoOne(t.Context(), sluice.Put, deeper).Err
		assert.ErrorIs(t, refusal, sluice.ErrTooLarge)
	})
}
