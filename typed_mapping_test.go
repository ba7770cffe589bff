package sluice

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCellThatHBaseAnswersAsTheValueFindsItsFieldInAnyFamily(t *testing.T) {
	type row struct {
		ID    string `sluice:",key"`
		Other string `sluice:"d:v"`
		Main  string `sluice:"cf:v"`
	}
	m, err := newMapping("t", TableConfig[row]{Layout: AsCells})
	require.NoError(t, err)
	got, err := m.decode(&Result{Value: []byte("main"), Fields: []Field{String("d:v", "other")}}, &row{ID: "a"})
	require.NoError(t, err)
	assert.Equal(t, row{"a", "other", "main"}, got)

	_, err = m.decode(&Result{Value: []byte("main")}, &row{ID: "a"})
	assert.ErrorContains(t, err, `may be any of the cells ["d:v" "cf:v"]`)
}
