package jsonl_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

func TestAKeyWithHalfOfASurrogatePairIsRefusedInsteadOfChanged(t *testing.T) {
	for _, bad := range []string{`\ud800`, `a\uDC00b`, `\ud83d\ud83d\ude00`} {
		_, err := jsonl.Parse([]byte(`{"id":"`+bad+`"}`), "id")
		require.ErrorIs(t, err, jsonl.ErrNotUTF8, bad)
	}
	for good, want := range map[string]string{`\ud83d\ude00`: "😀", `\\ud800`: `\ud800`, `\ufffd`: "\ufffd"} {
		key, err := jsonl.Parse([]byte(`{"id":"`+good+`"}`), "id")
		require.NoError(t, err)
		require.Equal(t, want, string(key))
	}
}
