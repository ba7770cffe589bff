package textfile

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestAFileReadsAsUTF8WithoutMarks(t *testing.T) {
	for content, want := range map[string]string{
		"":                        "",
		"\uFEFFé\r\n":             "é\r\n",
		"\uFEFFa\n\uFEFFb\n":      "a\nb\n",
		"\xff\xfe\xe9\x00\n\x00":  "é\n",
		"\xfe\xff\x00\xe9\x00\n":  "é\n",
		"caf\xe9 \uFEFF \xff\xfe": "caf\xe9 \uFEFF \xff\xfe",
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		got, err := Read(path)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestUTF16MayArriveByteByByte(t *testing.T) {
	got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader("\xff\xfea\x00b\x00"))))
	require.NoError(t, err)
	require.Equal(t, "ab", string(got))
}

func TestAShortFirstLineIsNotHeldBack(t *testing.T) {
	input := strings.NewReader("a\nlater")
	first := make([]byte, 2)
	_, err := io.ReadFull(NewReader(iotest.OneByteReader(input)), first)
	require.NoError(t, err)
	require.Equal(t, "a\n", string(first))
	require.Equal(t, len("later"), input.Len(), "nothing more was asked of the input")
}

func TestTheFirstLineEndSaysWhetherCREndsALine(t *testing.T) {
	for text, want := range map[string]string{"a\rb\r\nc\rd\n": "a\nb\nc\nd\n", "a\r\nb\rc\r\n": "a\nb\rc\r\n", "a\nb\rc": "a\nb\rc"} {
		got, err := io.ReadAll(NewLineReader(iotest.OneByteReader(strings.NewReader(text))))
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}
