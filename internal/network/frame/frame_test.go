package frame

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFramesArriveWholeAndALargeOneIsNotKept(t *testing.T) {
	var b Buffer
	for _, size := range []int{0, 1, firstRead + 1, MaxKept + 1, maxShared + 1, 3} {
		want := bytes.Repeat([]byte("abc"), size/3+1)[:size]
		got, err := b.Next(bytes.NewReader(Append(nil, want)), size)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
		require.LessOrEqual(t, cap(b), maxShared)
		b.Release()
		require.LessOrEqual(t, cap(b), MaxKept)
	}
}

func TestOnlyAnEndBetweenFramesIsEOF(t *testing.T) {
	whole := Append(nil, []byte("body"))
	for length, want := range map[int]error{0: io.EOF, 2: io.ErrUnexpectedEOF, 4: io.ErrUnexpectedEOF, 6: io.ErrUnexpectedEOF} {
		_, err := new(Buffer).Next(bytes.NewReader(whole[:length]), 4)
		require.ErrorIs(t, err, want, "cut at %d", length)
	}
}

func TestASizeOutsideTheLimitIsRefusedUnread(t *testing.T) {
	for _, size := range []int{-1, 5} {
		_, err := new(Buffer).Body(nil, size, 4)
		require.ErrorIs(t, err, ErrMalformed)
	}
}
