//go:build unix

package commands_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
)

// A runningPut has a terminal for its standard error, and an input that never ends.
type runningPut struct {
	*exec.Cmd
	stdout   strings.Builder
	terminal *bufio.Reader
}

func startPut(t *testing.T, input string, args ...string) *runningPut {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	terminal, device, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	defer device.Close()

	p := &runningPut{Cmd: exec.CommandContext(ctx, binary, append([]string{"put", "--table", "t"}, args...)...), terminal: bufio.NewReader(terminal)}
	p.Stdout, p.Stderr = &p.stdout, device
	stdin, err := p.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.Start())
	_, err = io.WriteString(stdin, input)
	require.NoError(t, err)
	return p
}

func (p *runningPut) await(t *testing.T, text string) {
	t.Helper()
	for shown := ""; !strings.Contains(shown, text); {
		row, err := p.terminal.ReadString('\r')
		shown += row
		require.NoError(t, err, "the terminal shows %q and not %q", shown, text)
	}
}

func (p *runningPut) interrupt(t *testing.T) { require.NoError(t, p.Process.Signal(os.Interrupt)) }

func startFaulty(t *testing.T) (node *embedded.Node, url string) {
	t.Helper()
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 1})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	_, err = cluster.CreateTable("t", embedded.TableConfig{})
	require.NoError(t, err)
	cluster.Node(0).LockDisk(true)
	return cluster.Node(0), "embedded://" + cluster.Seeds()[0]
}

func TestPutShowsProgressDrainsAtCtrlCAndSaysWhereToResume(t *testing.T) {
	t.Parallel()
	node, url := startFaulty(t)
	p := startPut(t, "1\n2\n3", "--target", url)
	p.await(t, "0 applied (0/s), 0 failed, 2 waiting")
	p.interrupt(t)
	p.await(t, "finishing the lines that were read")
	node.LockDisk(false)
	p.await(t, "stopped after line 2: interrupt")
	p.await(t, "--from-line 3")
	assert.EqualError(t, p.Wait(), "exit status 1")
	assert.Equal(t, "2 applied, 0 not applied, 0 unknown, 0 bad\n", p.stdout.String())

	got := sluice(t, "1\n2\n34\n", "put", "--target", url, "--table", "t", "--from-line", "3")
	assert.Equal(t, outcome{stdout: "1 applied, 0 not applied, 0 unknown, 0 bad\n"}, got)
}

func TestPutKeepsTheLinesThatASecondCtrlCGivesUpOn(t *testing.T) {
	t.Parallel()
	_, url := startFaulty(t)
	path := lettersPath(t)
	p := startPut(t, "1\n2\n", "--target", url, "--dead-letters", path)
	p.await(t, "2 waiting")
	p.interrupt(t)
	p.await(t, "Ctrl-C again")
	p.interrupt(t)
	p.await(t, "stopped after line 2")
	assert.EqualError(t, p.Wait(), "exit status 1")
	var texts []string
	for _, letter := range readLetters(t, path) {
		texts = append(texts, letter.Text)
	}
	assert.ElementsMatch(t, []string{"1", "2"}, texts)
}

func TestPutShowsNoProgressWithoutATerminal(t *testing.T) {
	t.Parallel()
	_, url := startFaulty(t)
	got := sluice(t, "{}\n", "put", "--target", url, "--table", "t", "--timeout", "1s")
	assert.Regexp(t, "^line 1: [^\r\n]*\nsluice put: 1 of 1 lines failed\n$", got.stderr)
}

func TestPutSendsNothingIfItsDeadLettersTakeNoBytes(t *testing.T) {
	table, url := startEmbedded(t)
	path := lettersPath(t)
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -f 0 && exec "$@"`, "sh",
		binary, "put", "--target", url, "--table", "t", "--dead-letters", path, writeFile(t, "{}\n")).CombinedOutput()
	assert.EqualError(t, err, "exit status 1")
	assert.Contains(t, string(output), "file too large")
	assert.Zero(t, table.Counters())
	assert.NoFileExists(t, path)
}
