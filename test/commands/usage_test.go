package commands_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHelpHasExamples(t *testing.T) {
	for _, args := range [][]string{{"--help"}, {"bench", "--help"}, {"put", "--help"}, {"get", "--help"}, {"serve", "--help"}} {
		got := sluice(t, "", args...)
		assert.Zero(t, got.status)
		assert.Contains(t, got.stdout, "Examples:\n  sluice ")
	}
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	for args, want := range map[string]string{
		"bnch":                             `unknown command "bnch"`,
		"bench extra":                      `"extra"`,
		"bench --rat 1":                    "unknown flag: --rat",
		"bench --rate -1":                  "--rate must be from 0 to",
		"bench --rate fast":                `invalid argument "fast" for "--rate"`,
		"bench --duration 0s":              "--duration must be from 1ms to",
		"bench --size 15":                  "--size must be from 16 to",
		"bench --buckets 0":                "--buckets must be from 1 to",
		"bench --producers 0":              "--producers must be from 1 to",
		"bench --timeout 0s":               "--timeout must be from",
		"bench --table=":                   "--table needs",
		"bench --target localhost:9092":    "does not start with",
		"get --table t":                    "--target needs",
		"get --target kafka://127.0.0.1:1": "Kafka cannot be read by key",
		"get --acks 1":                     "unknown flag: --acks",
		"put":                              "--table needs",
		"put --table t --target=":          "--target: ",
		"put --table t --key=":             "--key needs",
		"put --table t absent.jsonl":       "absent.jsonl",
		"put --table t one two":            "at most 1 arg",
	} {
		got := sluice(t, "", strings.Fields(args)...)
		assert.Equal(t, 1, got.status, args)
		assert.Contains(t, got.stderr, want, args)
		assert.Empty(t, got.stdout, args)
	}
}

func TestAClusterThatNeverAnswersIsNamed(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { silent.Close() })
	for command, scheme := range map[string]string{"bench": "embedded", "put": "kafka"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			url := scheme + "://" + silent.Addr().String()
			got := sluice(t, "{}\n", command, "--target", url, "--table", "t")
			assert.Equal(t, 1, got.status)
			assert.Contains(t, got.stderr, "cannot connect to "+url)
		})
	}
}
