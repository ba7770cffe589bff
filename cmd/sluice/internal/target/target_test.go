package target

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAcceptsListsOfHostAndPort(t *testing.T) {
	for _, url := range []string{"kafka://localhost:9092", "kafka://127.0.0.1:1,[::1]:65535/", "embedded://localhost:7000"} {
		target, err := Parse(url, Access{})
		require.NoError(t, err)
		assert.Equal(t, url, target.Name)
		assert.NotNil(t, target.Driver)
	}
}

func TestParseNamesWhatIsWrongWithAURL(t *testing.T) {
	for url, want := range map[string]string{
		"":                          "does not start with embedded:// or fluss://",
		"localhost:9092":            "does not start with embedded:// or fluss://",
		"kafka://":                  `"" is not host:port`,
		"kafka://localhost":         `"localhost" is not host:port`,
		"kafka://:9092":             `":9092" is not host:port`,
		"kafka://localhost:0":       "a port from 1 to 65535",
		"kafka://localhost:65536":   "a port from 1 to 65535",
		"kafka://localhost:1/topic": `"localhost:1/topic" is not host:port`,
		"embedded://localhost:1,,":  `"" is not host:port`,
		"kafka://local host:2":      `"local host:2" is not host:port`,
	} {
		_, err := Parse(url, Access{})
		assert.ErrorContains(t, err, want, url)
	}
}

func TestParseRepeatsNoSecret(t *testing.T) {
	for _, url := range []string{"kafka://me:secret@localhost:9092", "other://localhost:1?password=secret"} {
		_, err := Parse(url, Access{})
		require.ErrorContains(t, err, "no credentials")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestSpacesAroundSeedsAreDropped(t *testing.T) {
	seeds, err := parseSeeds(" [::1]:1 ,\tlocalhost:2,\u00a0localhost:3")
	require.NoError(t, err)
	assert.Equal(t, []string{"[::1]:1", "localhost:2", "localhost:3"}, seeds)
}
