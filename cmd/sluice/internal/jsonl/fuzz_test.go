package jsonl

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/textfile"
)

// FuzzReader compares the Reader with plain splitting. The padding moves the input across the end of a buffer.
func FuzzReader(f *testing.F) {
	f.Add("\r\n\uFEFF{}\n \n\xff\r\r\n2", uint16(0))
	for padding := range uint16(6) {
		f.Add("\r\n\uFEFF1", 4089+padding)
		f.Add("\uFEFF\r", 8184+padding)
	}
	f.Fuzz(func(t *testing.T, input string, padding uint16) {
		const limit = 64
		input = "1\n1" + strings.Repeat("0", int(padding)) + input // a first line that settles the format
		want := map[int64]string{}
		for i, text := range strings.Split(input, "\n") {
			text = strings.TrimSuffix(strings.TrimPrefix(text, textfile.ByteOrderMark), "\r")
			if len(text) > limit || strings.TrimSpace(text) != "" {
				want[int64(i+1)] = text
			}
		}

		r := NewReader(strings.NewReader(input), "")
		r.Limit = limit
		got, more := map[int64]string{}, false
		for _, line := range readAll(t, r) {
			got[line.Number] += string(line.Text)
			require.Equal(t, more, line.Part > 1)
			require.Equal(t, len(want[line.Number]) > limit, errors.Is(line.Err, ErrTooLong))
			require.Equal(t, line.Part == 0 && utf8.Valid(line.Text) && json.Valid(line.Text) && !startsArrayOfObjects(line.Text), line.Err == nil)
			more = line.More
		}
		require.False(t, more)
		require.Equal(t, want, got)
	})
}

// FuzzKey compares the key with what a full decoding of the line finds.
func FuzzKey(f *testing.F) {
	for _, line := range []string{`{"id":"caf\u00e9"}`, `{"id":1,"id": 1.50e3 }`, `{"id":true}`, `{"id":null}`, ` [1]`, `{"id"`} {
		f.Add(line, "id")
	}
	f.Fuzz(func(t *testing.T, line, member string) {
		member = strings.ReplaceAll(member, ".", "") // a path is more than one member
		key, err := Parse([]byte(line), member)
		if member == "" || !utf8.ValidString(line) || !json.Valid([]byte(line)) {
			require.Nil(t, key)
			return
		}
		var members map[string]any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		_ = decoder.Decode(&members) // what is no object has no members
		switch value := members[member].(type) {
		case string:
			require.NoError(t, err)
			require.Equal(t, []byte(value), key)
		case json.Number, bool:
			require.NoError(t, err)
			written, _ := json.Marshal(value)
			require.Equal(t, written, key)
		default:
			require.Error(t, err)
		}
	})
}

func FuzzColumns(f *testing.F) {
	types := []string{
		`"BOOLEAN"`, `"BIGINT"`, `"FLOAT"`, `"DOUBLE"`, `"STRING"`, `"BYTES"`, `"DECIMAL","precision":9,"scale":2`,
		`"DATE"`, `"TIME_WITHOUT_TIME_ZONE"`, `"TIMESTAMP_WITHOUT_TIME_ZONE"`, `"TIMESTAMP_WITH_LOCAL_TIME_ZONE"`,
		`"ARRAY","element_type":{"type":"INTEGER"}`,
		`"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"STRING"}`,
		`"ROW","fields":[{"name":"a","field_type":{"type":"BOOLEAN"}}]`,
	}
	var rows []*flussrow.Type
	for _, columnType := range types {
		rows = append(rows, rowOf(f, columnType))
	}
	for _, value := range []string{`true`, `-1.5e1`, `"AP8="`, `"01:02:03.25"`, `"2024-02-29T14:00:00Z"`, `[1,null]`, `{" 7":"x"}`, `{"a":false}`} {
		f.Add(`{"c":` + value + `}`)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if _, err := Parse([]byte(line), ""); err != nil {
			return
		}
		var members map[string]json.RawMessage
		_ = json.Unmarshal([]byte(line), &members) // what is no object has no members
		for _, row := range rows {
			fields, err := Columns([]byte(line), row)
			if err == nil {
				require.Len(t, fields, len(members), "no member is dropped")
				continue
			}
			causes := []error{ErrNotObject, ErrNoColumn, ErrMisfit}
			require.True(t, slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }), err)
		}
	})
}
