package commands_test

import (
	"debug/buildinfo"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionIsThatOfTheBuild(t *testing.T) {
	built, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	got := sluice(t, "", "--version")
	assert.Zero(t, got.status)
	assert.Contains(t, got.stdout, "sluice version "+built.Main.Version+" "+built.GoVersion+" ")
}
