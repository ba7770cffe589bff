package get

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func stocked(t *testing.T) *sluice.Client {
	cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	_, err = cluster.CreateTable("t", embedded.TableConfig{SplitKeys: [][]byte{[]byte("m")}})
	require.NoError(t, err)
	client, err := sluice.Open(t.Context(), cluster.Driver())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.Background())) })
	for _, result := range client.Do(t.Context(), []*sluice.Record{
		{Table: "t", Key: []byte("a"), Value: []byte("<\"é\">\n")},
		{Table: "t", Key: []byte{0xff}, Value: []byte{0xfe}},
		{Table: "t", Key: []byte("z"), Fields: []sluice.Field{sluice.Int64("n", 1), sluice.String("s", "")}},
	}) {
		require.NoError(t, result.Err)
	}
	return client
}

func TestEachKeyGetsALine(t *testing.T) {
	const a, z = `{"key":"a","found":true,"value":"<\"é\">\n"}` + "\n", `{"key":"z","found":true,"fields":{"n":1,"s":""}}` + "\n"
	client := stocked(t)
	for name, test := range map[string]struct {
		job             Job
		input           string
		output, failure string
	}{
		"from arguments":            {job: Job{Keys: []string{"z", "b", "a"}}, output: z + `{"key":"b","found":false}` + "\n" + a},
		"from a Windows file":       {input: "\ufeffa\r\n\r\nz", output: a + z},
		"from a file with CR alone": {input: "a\rz\r", output: a + z},
		"from a UTF-16 file":        {input: "\xff\xfea\x00\r\x00\n\x00z\x00", output: a + z},
		"in order past one call":    {input: strings.Repeat("z\na\n", keysPerCall), output: strings.Repeat(z+a, keysPerCall)},
		"with chosen columns":       {job: Job{Keys: []string{"z"}, Columns: []string{"n"}}, output: `{"key":"z","found":true,"fields":{"n":1}}` + "\n"},
		"up to an overlong line":    {input: "a\n" + strings.Repeat("x", maxLine+1), output: a, failure: "line 2 is longer than the limit of 1 MiB"},
		"also when it is not valid": {
			job:     Job{Keys: []string{"f", "ff"}, Hex: true},
			output:  `{"key":"f","error":"encoding/hex: odd length hex string"}` + "\n" + `{"key":"ff","key_is_hex":true,"found":true,"value":{"hex":"fe"}}` + "\n",
			failure: "1 of 2 keys could not be read",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var output strings.Builder
			job := test.job
			job.Table, job.Input, job.Output = "t", strings.NewReader(test.input), &output
			if err := Run(t.Context(), client, job); test.failure == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.failure)
			}
			require.Equal(t, test.output, output.String())
		})
	}
}

func TestAMissingTableEndsTheRunWhileInputIsStillOpen(t *testing.T) {
	input, typed := io.Pipe()
	defer typed.Close()
	go fmt.Fprintln(typed, "a")
	require.ErrorIs(t, Run(t.Context(), stocked(t), Job{Table: "absent", Input: input, Output: io.Discard}), sluice.ErrNoSuchTable)
}
