package field

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

var noLinger = sluice.WithLinger(0)
