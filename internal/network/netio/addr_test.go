package netio

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpaceAroundAnAddressIsDropped(t *testing.T) {
	given := strings.Split("a:1, b:2 ,\t[::1]:3\r\n", ",")
	require.NoError(t, CheckAddrs("Seeds", given))
	require.Equal(t, []string{"a:1", "b:2", "[::1]:3"}, TrimAddrs(given))
	require.Equal(t, " b:2 ", given[1], "the caller's slice is left alone")
}

func TestAnAddressThatCannotBeDialledIsNamedByItsIndex(t *testing.T) {
	for _, addr := range []string{"", " ", "a", ":1", " :1", "a :1", "a b:1", "a: 1", "a:0", "a:65536", "a:1, b:2"} {
		require.ErrorContains(t, CheckAddrs("Seeds", []string{"good:1", addr}), "Config.Seeds[1]", "%q", addr)
	}
}
