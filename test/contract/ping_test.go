package contract

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func TestPingFailsOnlyWhileNoNodeAnswers(t *testing.T) {
	faults := map[string]func(*embedded.Node){"dead": (*embedded.Node).Kill, "frozen": func(n *embedded.Node) { n.Freeze(true) }}
	rig.Each(t, 3, faults, func(r *rig.Rig, fail func(*embedded.Node)) {
		client := r.Open()
		for _, node := range r.Cluster.Nodes() {
			r.NoError(client.Ping(r.Timeout(time.Second)))
			fail(node)
		}
		for range 5 {
			r.InRange(r.Time(func() { r.Error(client.Ping(r.Timeout(time.Second))) }), 0, time.Second)
			r.Sleep(10 * time.Second)
		}
		r.NoError(r.Cluster.Heal())
		r.NoError(client.Ping(r.Timeout(time.Second)))
	})
}

func TestPingFailsOnceAClientKnowsThatItIsFenced(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		_, err := r.Cluster.CreateTable("pinged", embedded.TableConfig{})
		r.NoError(err)
		write := func(c *sluice.Client) error {
			return c.DoOne(r.Timeout(time.Minute), &sluice.Record{Table: "pinged", Value: []byte("v")}).Err
		}
		old := r.OpenTransactional("id", 0)
		r.NoError(write(old))
		r.NoError(old.Ping(r.Timeout(time.Second)))
		successor := r.OpenTransactional("id", 0)
		r.NoError(write(successor))
		r.ErrorIs(write(old), sluice.ErrFenced)
		r.ErrorIs(old.Ping(r.Timeout(time.Second)), sluice.ErrFenced)
		r.NoError(successor.Ping(r.Timeout(time.Second)))
	})
}
