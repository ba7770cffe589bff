package commands_test

import (
	"bufio"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
)

func TestHelpHasExamples(t *testing.T) {
	for _, args := range [][]string{{"--help"}, {"bench", "--help"}, {"put", "--help"}, {"get", "--help"}, {"spool", "--help"}, {"serve", "--help"}} {
		got := sluice(t, "", args...)
		assert.Zero(t, got.status)
		assert.Contains(t, got.stdout, "Examples:\n  sluice ")
	}
}

func usageStatus(args string) int {
	if strings.HasPrefix(args, "bench ") {
		return 2
	}
	return 1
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
		"bench --tls":                      "--tls needs a --target",
		"put":                              "--target needs",
		"put --target kafka://127.0.0.1:1": "--table needs",
		"put --check --target=":            "--target does not go with --check",
		"put --table t --target=":          "--target: ",
		"put --check --key=":               "--key needs",
		"put --check absent.jsonl":         "absent.jsonl",
		"spool drian d":                    `unknown command "drian"`,
		"spool status":                     "give the directory",
		"spool discard d":                  "either --all",
		"spool discard d 1 --all":          "either --all",
		"spool resend d x":                 `"x" is not the ID`,
		"spool drain d":                    "--target needs",
		"put --check --format xml":         "--format must be",
	} {
		got := sluice(t, "", strings.Fields(args)...)
		assert.Equal(t, usageStatus(args), got.status, args)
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
			got := sluiceVerbatim(t, "{}\n", command, "--target", url, "--table", "t")
			assert.Equal(t, map[string]int{"bench": 3, "put": 1}[command], got.status)
			assert.Regexp(t, "^waiting up to 5s for "+url+".*\nsluice "+command+": cannot connect to "+url, got.stderr)
		})
	}
}

func TestACommandSaysWhyItWaitsAndGoesOnWhenTheClusterStarts(t *testing.T) {
	address := closedAddress(t)
	command := exec.CommandContext(t.Context(), binary, "put", "--target", "embedded://"+address, "--table", "t")
	command.Stdin = strings.NewReader("{}\n")
	stderr, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	line, err := bufio.NewReader(stderr).ReadString('\n')
	require.NoError(t, err)
	assert.Regexp(t, "^waiting up to 5s for embedded://"+address+": .*refused", line)

	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 1, Listen: address, AutoCreate: &embedded.TableConfig{}})
	require.NoError(t, err)
	defer cluster.Close()
	require.NoError(t, command.Wait())
	assert.EqualValues(t, 1, cluster.Counters().Stored)
}

// closedAddress returns an address on which nothing listens any more.
func closedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestErrorsStayShortWhateverTheyQuote(t *testing.T) {
	_, url := startEmbedded(t)
	const maxBytes = 2500
	for _, long := range []string{strings.Repeat("x", 30_000), strings.Repeat("x é\t", 6_000)} {
		for args, want := range map[string]string{
			"LONG":                                            "unknown command",
			"bench --LONG":                                    "unknown flag",
			"bench --rate LONG":                               `for "--rate"`,
			"bench --scenario LONG":                           "is not one of",
			"bench --html LONG":                               "--html",
			"bench --target LONG":                             "does not start with",
			"bench --target kafka://LONG":                     "is not host:port",
			"bench --target URL --table LONG":                 "table",
			"put --check LONG":                                "open",
			"put --check --key LONG":                          "line 1: the key is missing",
			"put --target URL --table LONG":                   "line 1: ",
			"put --target URL --table t --tls-ca LONG":        "--tls-ca",
			"put --target kafka://127.0.0.1:1?LONG --table t": "has no setting",
			"put --target URL --table t --dead-letters LONG":  "--dead-letters",
			"get --target URL --table LONG k":                 "table",
			"serve --listen LONG":                             "--listen",
		} {
			words := strings.Fields(args)
			for i := range words {
				words[i] = strings.NewReplacer("LONG", long, "URL", url).Replace(words[i])
			}
			got := sluice(t, "{}\n", words...)
			status := usageStatus(args)
			if args == "bench --target URL --table LONG" {
				status = 1 // It is the client that refuses the name.
			}
			assert.Equal(t, status, got.status, args)
			if assert.Less(t, len(got.stdout+got.stderr), maxBytes, args) {
				assert.Contains(t, got.stderr, want, args)
			}
		}
	}
}
