package jsonvalue

import (
	"encoding/json"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

func TestEveryKindOfFieldIsPrintedExactly(t *testing.T) {
	printed, err := json.Marshal(Object([]sluice.Field{
		sluice.Decimal("decimal", big.NewInt(-50), 3), sluice.Float32("float", 1.1), sluice.Float64("nan", math.NaN()),
		sluice.Time("time", time.Unix(1, 5e8)), sluice.Duration("duration", time.Hour), sluice.Bool("\xff", true),
		sluice.Row("row", sluice.List("list", sluice.Null("")), sluice.Map("map", sluice.Int8("", 1), sluice.String("", "one"))),
	}))
	require.NoError(t, err)
	require.Equal(t, `{"\"\\xff\"":true,"decimal":-0.050,"duration":"1h0m0s","float":1.1,"nan":"NaN",`+
		`"row":{"list":[null],"map":[[1,"one"]]},"time":"1970-01-01T00:00:01.5Z"}`, string(printed))
}
