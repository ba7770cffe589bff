package commands_test

import (
	"bufio"
	"encoding/json"
	"io"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	client "github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/spool"
)

// heldSpool returns a spool that has taken the records while its cluster was down.
func heldSpool(t *testing.T, records ...*client.Record) (s *spool.Spool, dir string) {
	t.Helper()
	dir = t.TempDir()
	s, err := spool.Open(t.Context(), embedded.New(embedded.Config{Seeds: []string{closedAddress(t)}}), spool.Config{Dir: dir})
	require.NoError(t, err)
	require.NoError(t, s.Add(t.Context(), records...))
	return s, dir
}

func abandonedSpool(t *testing.T, records ...*client.Record) (dir string) {
	t.Helper()
	s, dir := heldSpool(t, records...)
	require.NoError(t, s.Close(t.Context()))
	return dir
}

func numbered(table string, n int) (records []*client.Record) {
	for i := range n {
		records = append(records, &client.Record{Table: table, Key: []byte("k"), Value: []byte(strconv.Itoa(i))})
	}
	return records
}

func valuesOf(table *embedded.Table) (values []string) {
	for entry := range table.Entries() {
		values = append(values, string(entry.Value))
	}
	return values
}

func TestADrainDeliversWhatStatusShowsOnceAndInOrder(t *testing.T) {
	table, url := startEmbedded(t)
	dir := abandonedSpool(t, numbered("t", 3)...)
	assert.Regexp(t, `^backlog +3 records, \d+ B, the oldest \w+\n  t +3 records.*\nrefused +0 records\nspace `, sluice(t, "", "spool", "status", dir).stdout)
	var state client.SpoolStats
	require.NoError(t, json.Unmarshal([]byte(sluice(t, "", "spool", "status", dir, "--json").stdout), &state))
	assert.Equal(t, 3, state.Backlog.Records)
	assert.Equal(t, "t", state.Tables[0].Name)

	for _, want := range []string{"3 delivered, 0 waiting, 0 refused\n", "0 delivered, 0 waiting, 0 refused\n"} {
		got := sluice(t, "", "spool", "drain", dir, "--target", url)
		assert.Zero(t, got.status, got.stderr)
		assert.Equal(t, want, got.stdout)
	}
	assert.Equal(t, []string{"0", "1", "2"}, valuesOf(table))
}

func TestADrainThatGetsNoFurtherNamesWhatIsLeftAndWhy(t *testing.T) {
	t.Parallel()
	_, url := startEmbedded(t)
	dir := abandonedSpool(t, append(numbered("t", 1), numbered("absent\x1b[2J", 2)...)...)
	got := sluice(t, "", "spool", "drain", dir, "--target", url, "--timeout", "2s")
	assert.Equal(t, 1, got.status)
	assert.Equal(t, "1 delivered, 2 waiting, 0 refused\n", got.stdout)
	assert.Regexp(t, `no record has left the backlog for 2s\n2 records left for table absent\\x1b\[2J: .*table`, got.stderr)
	assert.NotContains(t, got.stderr+sluice(t, "", "spool", "status", dir).stdout, "\x1b")

	got = sluice(t, "", "spool", "drain", dir, "--target", "embedded://"+closedAddress(t))
	assert.Equal(t, 1, got.status)
	assert.Regexp(t, `cannot connect to embedded://.*refused.*\n2 records left`, got.stderr)
}

func TestAnInterruptedDrainLeavesTheRestForTheNext(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process an interrupt")
	}
	t.Parallel()
	table, url := startEmbedded(t)
	table.BucketOf([]byte("k")).LockDisk(true)
	dir := abandonedSpool(t, numbered("t", 3)...)
	command := exec.CommandContext(t.Context(), binary, "spool", "drain", dir, "--target", url)
	stderr, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	lines := bufio.NewReader(stderr)
	for line := ""; !strings.Contains(line, "3 waiting, 0 refused; t is paused"); {
		line, err = lines.ReadString('\n')
		require.NoError(t, err)
	}
	require.NoError(t, command.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Regexp(t, `interrupt.*\n3 records left for table t: .*disk`, string(rest))
	assert.EqualError(t, command.Wait(), "exit status 1")

	table.BucketOf([]byte("k")).LockDisk(false)
	assert.Zero(t, sluice(t, "", "spool", "drain", dir, "--target", url).status)
	assert.Equal(t, []string{"0", "1", "2"}, valuesOf(table))
}

func TestRefusedRecordsAreListedExportedWholeResentAndDiscarded(t *testing.T) {
	_, narrow := startEmbedded(t)
	const beyond = 99
	dir := abandonedSpool(t,
		&client.Record{Table: "t", Bucket: client.BucketNumber(beyond), Key: []byte("\x1b[2J\u009b\n"), Value: []byte("\xff"), Timestamp: time.Unix(1, 5), Fields: []client.Field{
			client.Int8("n", 1), client.List("n", client.Decimal("", big.NewInt(150), 2), client.Null("")),
		}},
		&client.Record{Table: "t", Bucket: client.BucketNumber(beyond), Value: []byte("second")},
	)
	got := sluice(t, "", "spool", "drain", dir, "--target", narrow)
	assert.Equal(t, 1, got.status)
	assert.Contains(t, got.stderr, "2 records kept as refused")

	assert.Regexp(t, `^1  \S+Z  t  key "\\x1b\[2J\\u009b\\n"  .+\n2  \S+Z  t  no key  .*bucket.*\n$`, sluice(t, "", "spool", "refused", dir).stdout)
	export := sluice(t, "", "spool", "export", dir).stdout
	assert.Regexp(t, `^{"sluice_refused_record":1,"id":1,"cause":".+","accepted":".+Z","refused":".+Z","table"`, export)
	assert.Contains(t, export, `"table":"t","op":"put","key":"\u001b[2J\u009b\n","value":{"hex":"ff"},"timestamp":"1970-01-01T00:00:01.000000005Z","bucket":99,`+
		`"fields":[{"name":"n","kind":"int8","value":1},{"name":"n","kind":"list","value":[`+
		`{"name":"","kind":"decimal","value":1.50,"scale":2},{"name":"","kind":"null","value":null}]}]}`+"\n")
	assert.Contains(t, export, `"key":null,"value":"second","bucket":99}`+"\n")

	got = sluice(t, "", "spool", "discard", dir, "1", "3")
	assert.Equal(t, outcome{"", "sluice spool discard: spool: there is no refused record 3\n", 1}, got)
	assert.Equal(t, "1 record discarded\n", sluice(t, "", "spool", "discard", dir, "1").stdout)
	assert.Contains(t, sluice(t, "", "spool", "resend", dir, "--all").stdout, "1 record put back")

	wide, err := embedded.Start(embedded.ClusterConfig{AutoCreate: &embedded.TableConfig{Buckets: beyond + 1}})
	require.NoError(t, err)
	defer wide.Close()
	assert.Zero(t, sluice(t, "", "spool", "drain", dir, "--target", "embedded://"+wide.Seeds()[0]).status)
	assert.Equal(t, []string{"second"}, valuesOf(wide.Table("t")))
}

func TestAWrongDirectoryGetsOneLineAndIsLeftAlone(t *testing.T) {
	_, url := startEmbedded(t)
	s, held := heldSpool(t)
	defer s.Close(t.Context())
	empty, later := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(later, "format"), []byte("sluice spool 2\n"), 0o600))
	wrong := map[string]string{
		empty: "no spool", filepath.Join(empty, "absent"): "no spool", later: "version 2", filepath.Join(later, "format"): "format",
		held: "a running process holds .* monitor page",
	}
	if os.Geteuid() == 0 {
		foreign := abandonedSpool(t)
		require.NoError(t, os.Chown(filepath.Join(foreign, "format"), 1234, 1234))
		wrong[foreign] = "belongs to user 1234"
	}
	for dir, want := range wrong {
		for _, args := range []string{"status", "refused", "export", "resend --all", "discard --all", "drain --target " + url} {
			got := sluice(t, "", append(strings.Fields("spool "+args), dir)...)
			assert.Equal(t, 1, got.status, args)
			assert.Regexp(t, "^sluice spool .*"+want+".*\n$", got.stdout+got.stderr, args)
		}
	}
	for dir, files := range map[string]int{empty: 0, later: 1} {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, files)
	}
}
