package flusswire

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrimKeepsTheBucketsThatFitAndNamesTheOthers(t *testing.T) {
	small := Message{}.Bytes(1, Message{}.Int(2, 0).Text(5, "rows"))
	huge := Message{}.Bytes(1, Message{}.Int(1, 1<<40).Int(2, 3).Bytes(5, make([]byte, MaxFrame)))
	trim := func(buckets int, parts ...Message) (Answer, error) {
		var readers []io.Reader
		var a Answer
		for _, part := range parts {
			readers, a.Oversized = append(readers, bytes.NewReader(part)), a.Oversized+len(part)
		}
		return NewFrameReader(io.MultiReader(readers...)).Trim(a, buckets)
	}
	got, err := trim(3, small, huge, small)
	require.NoError(t, err)
	trimmed := Message{}.Bytes(1, Message{}.Int(1, 1<<40).Int(2, 3).Int(TrimmedSize, int64(len(huge))))
	require.Equal(t, Answer{Body: bytes.Join([][]byte{small, trimmed, small}, nil)}, got)

	for _, parts := range [][]Message{{huge, small, small}, {huge, {0}}, {huge[:len(huge)-1]}} {
		_, err = trim(2, parts...)
		require.ErrorIs(t, err, ErrMalformed)
	}
}
