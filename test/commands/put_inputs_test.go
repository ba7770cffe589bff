package commands_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
)

func writeNamed(t *testing.T, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func entriesOf(table *embedded.Table) (all []string) {
	for entry := range table.Entries() {
		all = append(all, string(entry.Key)+"="+string(entry.Value))
	}
	return all
}

func TestPutLoadsSeveralFilesOfDifferentFormatsAndNamesTheOneAtFault(t *testing.T) {
	table, url := startEmbedded(t)
	rows, array := writeNamed(t, "a.CSV", "user.id;n\r\n007;1\r\n42\r\n"), writeNamed(t, "b.json", `[{"user": {"id": 8}}, {}]`)
	letters := lettersPath(t)
	got := sluice(t, "", "put", "--target", url, "--table", "t", "--key", "user.id", "--json", "--dead-letters", letters, rows, array)
	assert.JSONEq(t, `{"applied":2,"not_applied":0,"unknown":0,"bad":2}`, got.stdout)
	assert.Contains(t, got.stderr, rows+" line 3: the row does not match the header")
	assert.Contains(t, got.stderr, array+` element 2: the key is missing: no member "user.id"`)
	assert.Equal(t, []string{`007={"user.id":"007","n":"1"}`, `8={"user":{"id":8}}`}, entriesOf(table))

	got = sluice(t, "", "put", "--check", "--replay", letters)
	assert.Contains(t, got.stderr, "line 1: a row that could not be read", "although 42 is JSON")
}

func TestPutSendsNothingIfAnyFileIsOfTheWrongKind(t *testing.T) {
	table, url := startEmbedded(t)
	workbook := writeNamed(t, "b.xlsx", "PK\x03\x04\x14\x00")
	got := sluice(t, "", "put", "--target", url, "--table", "t", writeFile(t, "{}\n"), workbook)
	assert.Equal(t, outcome{status: 1, stderr: "sluice put: " + workbook + ": the input is a workbook or a zip archive; save the sheet as CSV UTF-8, or unzip it\n"}, got)

	got = sluice(t, "", "put", "--target", url, "--table", "t", writeNamed(t, "c.csv", "Sales,\nExported today,\nid,n\n1,2\n"))
	assert.Contains(t, got.stderr, "line 3 has several cells")
	assert.Zero(t, table.Counters())
}

func TestAFinishedLoadSendsNothingAndAChangedOneIsRefused(t *testing.T) {
	table, url := startEmbedded(t)
	path, input := filepath.Join(t.TempDir(), "load"), writeFile(t, "{\"id\":1}\n{\"other\":2}\n")
	put := func(args ...string) outcome {
		return sluice(t, "", append([]string{"put", "--target", url, "--table", "t", "--key", "id", "--checkpoint", path}, args...)...)
	}
	for range 2 {
		got := put(input)
		assert.Equal(t, outcome{status: 1, stdout: "1 applied, 0 not applied, 0 unknown, 1 bad\n", stderr: got.stderr}, got)
		assert.Zero(t, put("--checkpoint", path+"2", "--key", "other", "--replay", path+".failed.jsonl").status)
	}
	_, elsewhere := startEmbedded(t)
	assert.Contains(t, put("--target", elsewhere+","+strings.TrimPrefix(url, "embedded://"), input).stderr, "this load is finished")
	for want, args := range map[string][]string{
		"begun with --target embedded://":      {"--target", elsewhere, input},
		"the input has changed":                {writeFile(t, "{\"id\":3}\n{\"other\":2}\n")},
		"the number of inputs was 1":           {input, input},
		`begun with --table "t"`:               {"--table", "u", input},
		`begun with --key "id"`:                {"--key", "other", input},
		"standard input is not a regular file": {"-"},
	} {
		assert.Contains(t, put(args...).stderr, want)
	}
	assert.Equal(t, []string{`1={"id":1}`, `2={"other":2}`}, entriesOf(table))
}

func TestPutReadsBackWhatGetPrints(t *testing.T) {
	_, url := startEmbedded(t)
	rows := strings.Join([]string{
		`{"key":"a","found":true,"value":"","fields":{"\"\\xff\"":{"hex":"00ff"},"b":true,"n":-9007199254740993,"s":"é\n","x":0.1}}`,
		`{"key":"absent","found":false}`,
		`{"key":{"hex":"ff"},"found":true,"value":{"hex":"fe00"}}`,
	}, "\n") + "\n"
	got := sluice(t, rows, "put", "--target", url, "--table", "t", "--format", "get")
	assert.Equal(t, outcome{stdout: "2 applied, 0 not applied, 0 unknown, 0 bad\n"}, got)
	assert.Equal(t, rows, sluice(t, "a\nabsent\n\xff\n", "get", "--target", url, "--table", "t").stdout)

	table, other := startEmbedded(t)
	inHex := sluice(t, "", "get", "--target", url, "--table", "t", "--hex", "ff").stdout
	assert.Zero(t, sluice(t, inHex, "put", "--target", other, "--table", "t", "--format", "get").status)
	assert.Equal(t, []string{"\xff=\xfe\x00"}, entriesOf(table))
}
