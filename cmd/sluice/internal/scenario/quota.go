package scenario

import (
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

const quotaRecordSize = 32 << 10

var quota = Scenario{
	Name: "quota",
	setUp: func(volume) string {
		return "a quota of 9 KiB/s for 15 s, 32 KiB records at twice that rate, throttles of 3.5 s, request timeout 1 s"
	},
	fixedRate: "it sends at twice the quota",
	fixedSize: "each record is sized to earn a throttle that outlasts the request timeout",
	// One record fills a batch, so each earns the same throttle.
	tables: map[string]embedded.TableConfig{"events": {BatchBytes: quotaRecordSize}},
	script: playQuota,
}

func playQuota(r *run) error {
	if err := r.open(sluice.WithRequestTimeout(time.Second)); err != nil {
		return err
	}
	const bytesPerSecond = 9 << 10
	node := r.cluster.Node(0)
	node.DelayAnswers(30 * time.Millisecond)
	writes := r.flow(load{table: "events", size: quotaRecordSize, buckets: span(1)})

	r.begin("before")
	writes.sendFor(calm, 10)

	during := r.begin("during")
	over := r.fault("quota")
	node.SetQuota(embedded.Quota{BytesPerSecond: bytesPerSecond})
	// The second of these is in flight when the first throttle comes, and waits it out in a muted socket.
	writes.burst(2)
	stop := writes.steady(2.0 * bytesPerSecond / quotaRecordSize)
	r.sleep(15 * time.Second)
	stop()

	r.begin("after")
	node.SetQuota(embedded.Quota{})
	over()
	writes.drain()
	writes.sendFor(calm, 10)

	// A request is paid for by the throttle that follows it, so the last one counts to its end.
	stored, paidUntil, shortest := 0, during.to.at, timeLimit
	for _, b := range r.log.during(during) {
		if b.stored() {
			stored += b.Bytes
		}
		if end := b.received.Add(b.throttle); end.After(paidUntil) {
			paidUntil = end
		}
		shortest = min(shortest, b.throttle)
	}
	server := r.cluster.Counters()
	r.check("shortest throttle", shortest.Seconds(), measure.AtLeast, 3, "s")
	r.checkNone("requests sent while throttled", server.WhileThrottled)
	r.checkNone("timeouts", r.client.Stats().Timeouts)
	r.checkNone("reconnects", recordConnections(server)-recordConnections(during.from.server))
	r.checkNone("records sent again", server.Duplicates+server.Stored-writes.sent)
	r.check("quota used", percent(float64(stored), bytesPerSecond*paidUntil.Sub(during.from.at).Seconds()), measure.AtLeast, 90, "%")
	return nil
}
