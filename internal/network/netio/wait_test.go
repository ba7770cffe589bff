package netio

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPanicInTheWorkIsItsError(t *testing.T) {
	_, err := Detach(t.Context(), func() (int, error) { panic("damaged") })
	require.EqualError(t, err, "panic: damaged")
}
