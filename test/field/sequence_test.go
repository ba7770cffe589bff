package field

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func answers(attempts []rig.Attempt) (said []string) {
	for _, a := range attempts {
		said = append(said, a.Answer)
	}
	return said
}

var numberings = map[string]embedded.TableConfig{
	"numbered records": {Buckets: 2},
	"numbered batches": {Buckets: 2, PerBatchSequences: true},
}

func TestRefusingTheFirstOfPipelinedBatchesKeepsTheirOrder(t *testing.T) {
	for name, kind := range numberings {
		t.Run(name, func(t *testing.T) {
			// A server takes an unknown producer at any number, so its second batch could overtake its first.
			rig.Each(t, 1, map[string]bool{"known producer": true, "new producer": false}, func(r *rig.Rig, known bool) {
				orders := r.Table("orders", kind)
				r.Open(noLinger)
				r.Applied(r.Do(orders.Puts(1, 1)))
				if known {
					r.Warm(orders)
				}
				r.Cluster.Node(0).DelayAnswers(50 * ms)
				orders.Bucket(0).SetUnavailable(true)
				r.OnEvent(func(embedded.Event) { orders.Bucket(0).SetUnavailable(false) })

				r.Applied(pipeline(r, orders, 0, 5))

				said := answers(orders.Attempts(0))
				r.Equal("bucket is unavailable", said[0])
				r.Equal(known, slices.Contains(said, "batch is out of sequence"), "%q", said)
			})
		})
	}
}

func TestAGapInOneBucketKeepsTheIdentityThatAnotherNeedsForItsRetry(t *testing.T) {
	rig.Each(t, 2, numberings, func(r *rig.Rig, kind embedded.TableConfig) {
		orders := r.Table("orders", kind)
		r.Open(noLinger)
		r.Warm(orders)
		orders.Bucket(1).LoseAnswers(1)
		unanswered := pipeline(r, orders, 1, 1)
		r.Cluster.Node(0).DelayAnswers(50 * ms)
		orders.Bucket(0).Move(nil)
		refused := pipeline(r, orders, 0, 1)
		orders.Bucket(0).Move(r.Cluster.Node(0))

		r.Applied(slices.Concat(unanswered, refused, pipeline(r, orders, 0, 3)))

		r.Contains(answers(orders.Attempts(0)), "batch is out of sequence")
		r.Equal([]string{"ok", "duplicate"}, answers(orders.Attempts(1)))
		for _, a := range orders.Attempts() {
			r.Zero(a.Epoch)
		}
	})
}

func TestTheClientNeverRunsAheadOfTheServersDuplicateWindow(t *testing.T) {
	rig.Each(t, 1, numberings, func(r *rig.Rig, kind embedded.TableConfig) {
		orders := r.Table("orders", kind)
		r.Open(noLinger)
		r.Warm(orders)
		orders.Bucket(0).LoseAnswers(1)

		sent := pipeline(r, orders, 0, 20)
		r.Sleep(20 * second)
		ahead := len(orders.Attempts())
		r.LessOrEqual(ahead, 5)

		r.Applied(sent)
		r.Equal("duplicate", orders.Attempts()[ahead].Answer)
	})
}
