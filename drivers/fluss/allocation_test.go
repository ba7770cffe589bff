//go:build !race

package fluss

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The race detector makes sync.Pool drop things on purpose, so this runs only without it.
func TestRoutingAndEncodingAllocateNothing(t *testing.T) {
	for name, description := range writeCases {
		assert.Zero(t, testing.AllocsPerRun(20, writerOf(t, description, 50)), name)
	}
}
