package hbaseadmin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
)

// failedProcedure is finished, with an exception.
var failedProcedure = hbasewire.Message{}.Uint(1, 2).Bytes(5, hbasewire.Message{}.Bytes(2, hbasewire.Message{}.Text(1, "x.Refusal").Text(2, "why")))

func TestAProcedureThatFinishedMayHaveFailed(t *testing.T) {
	_, err := readProcedure(failedProcedure)
	require.EqualError(t, err, `Refusal: "why"`)
}

func FuzzProcedure(f *testing.F) {
	f.Add([]byte(failedProcedure))
	f.Fuzz(func(t *testing.T, body []byte) {
		if running, err := readProcedure(body); !running && err == nil {
			require.NotEmpty(t, body, "silence is no success")
		}
	})
}
