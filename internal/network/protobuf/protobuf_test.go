package protobuf

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/network/frame"
)

func TestANestedMessageOfAnySizeIsWrittenInPlace(t *testing.T) {
	for _, size := range []int{0, 127, 128, 16383, 16384} {
		m, start := Message{}.Uint(1, 1).Begin(2)
		content := bytes.Repeat([]byte{7}, size)
		require.Equal(t, Message{}.Uint(1, 1).Bytes(2, content), append(m, content...).End(start))
	}
}

func TestFieldsAreReadAsTheyWereWritten(t *testing.T) {
	var d Decoder
	m := Message{}.Int(1, -2).Bool(2, true).Float(3, 0.5).Text(4, "a").Bytes(5, []byte{1, 0x80, 1}).Bytes(6, Message{}.Uint(1, 8).Uint(2, 9))
	f := slices.Collect(d.Fields(m))
	require.Equal(t, []any{int32(-2), true, float32(0.5), "a"}, []any{f[0].Int32(), f[1].Bool(), f[2].Float(), f[3].Text()})
	require.Equal(t, []uint64{1}, slices.Collect(f[1].Uints))
	require.Equal(t, []uint64{1, 128}, slices.Collect(f[4].Uints))
	require.EqualValues(t, 9, slices.Collect(f[5].Select(2))[0].Uint())
	require.EqualValues(t, 8, d.Open(m).Get(6).Get(1).Or(-1).Int())
	require.EqualValues(t, -1, d.Open(m).Get(7).Get(1).Or(-1).Int())
	require.NoError(t, d.Err)
}

func TestAFaultEndsTheFields(t *testing.T) {
	for name, bad := range map[string]Message{
		"no tag": {0}, "a group": {0x0b, 0x0c}, "cut short": {0x0a, 0x7f}, "wrong type": Message{}.Text(1, "a"),
	} {
		var d Decoder
		for f := range d.Fields(bad.Uint(2, 2)) {
			require.EqualValues(t, 1, f.Number, name)
			f.Uint()
		}
		require.ErrorIs(t, d.Err, frame.ErrMalformed, name)
	}
}
