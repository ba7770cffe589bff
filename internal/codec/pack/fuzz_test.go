package pack

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzUnmarshal(f *testing.F) {
	type value struct {
		Items []value
		Names map[string]int8
		Raw   []byte
		At    time.Time
	}
	seed, err := marshal(value{Items: []value{{Raw: []byte("raw")}}, Names: map[string]int8{"n": -1}, At: time.Unix(1, 2)})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var v value
		if Unmarshal(data, &v) == nil {
			require.LessOrEqual(t, cap(v.Items)+cap(v.Raw), 4*len(data)+64, "memory was taken on a length's word")
			require.Error(t, Unmarshal(data[:len(data)-1], new(value)), "a value that is cut short")
		}
	})
}
