package monitor_test

import (
	"log"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// An outage is a fault, and the messages that its start and its end are logged with.
type outage struct {
	start func(*scene)
	lines []string
}

var (
	nodeHeld = []string{"holding back", "node recovered"}
	partHeld = []string{"holding back", "recovered"}
)

var outages = map[string]outage{
	"none":            {func(*scene) {}, nil},
	"a node's disk":   {func(s *scene) { s.cluster.Node(0).LockDisk(true) }, nodeHeld},
	"a node's queue":  {func(s *scene) { s.cluster.Node(0).FillQueue(true) }, nodeHeld},
	"a node's quota":  {func(s *scene) { s.cluster.Node(0).SetQuota(embedded.Quota{BytesPerSecond: 500}) }, nodeHeld},
	"a dead node":     {func(s *scene) { s.cluster.Node(0).Kill() }, nodeHeld},
	"a bucket's disk": {func(s *scene) { s.table.Bucket(0).LockDisk(true) }, partHeld},
	"a table's quota": {func(s *scene) { s.table.SetQuota(500) }, partHeld},
	"lookups":         {func(s *scene) { s.cluster.SetLookups(embedded.Lookups{Refuse: true}) }, []string{"lookup failed", "lookups recovered"}},
	// Node 0 also answers the lookups at first.
	"a frozen node": {func(s *scene) { s.cluster.Node(0).Freeze(true) }, []string{"lookup failed", "lookups recovered", "node is silent", "node recovered"}},
}

// endure sends a thousand records through 50 seconds of the outage, and more after it.
func (o outage) endure(s *scene) {
	o.start(s)
	for range 50 {
		s.send(0, 20)
	}
	require.NoError(s, s.cluster.Heal())
	s.flush()
	s.send(0, 20)
	time.Sleep(30 * time.Second) // an end is logged only once it has lasted
	synctest.Wait()
}

func TestAnOutageIsLoggedOnceAtItsStartAndOnceAtItsEnd(t *testing.T) {
	for name, o := range outages {
		t.Run(name, func(t *testing.T) {
			var output strings.Builder
			play(t, o.endure, sluice.WithLogger(slog.New(slog.NewJSONHandler(&output, nil))))
			var lines []string
			for _, match := range regexp.MustCompile(`"msg":"(.*?)"`).FindAllStringSubmatch(output.String(), -1) {
				lines = append(lines, match[1])
			}
			assert.Equal(t, o.lines, lines)
		})
	}
}

func TestNothingIsLoggedByDefault(t *testing.T) {
	var output strings.Builder
	defer log.SetOutput(log.Writer())
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelDebug))
	log.SetOutput(&output) // where slog.Default writes
	for _, o := range outages {
		play(t, o.endure)
	}
	assert.Empty(t, output.String())
}
