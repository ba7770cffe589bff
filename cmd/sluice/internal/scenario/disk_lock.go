package scenario

import (
	"fmt"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

var diskLock = Scenario{
	Name:      "disk-lock",
	volume:    volume{size: 4 << 10},
	fixedRate: "it counts the attempts for a single record",
	setUp: func(v volume) string {
		return fmt.Sprintf("one bucket, one record of %s bytes, linger 0, locked for 5 s", measure.Number(v.size))
	},
	tables: map[string]embedded.TableConfig{"events": {}},
	script: playDiskLock,
}

func playDiskLock(r *run) error {
	if err := r.open(sluice.WithLinger(0)); err != nil {
		return err
	}
	writes := r.flow(load{table: "events", size: r.size, buckets: span(1)})

	r.begin("before")
	writes.sendFor(calm, 10)

	during := r.begin("during")
	lift := r.lockDisk("disk locked", r.cluster.Table("events").Bucket(0).LockDisk)
	writes.burst(1)
	r.sleep(5 * time.Second)

	after := r.begin("after")
	lift()
	writes.drain()
	recovery := r.log.untilStored(r.cluster.Node(0), after.from.at)
	writes.sendFor(calm, 10)

	const framing = 212 // Three attempts carry this much, at most, besides the value.
	r.check("rejected requests", float64(during.Rejected), measure.AtMost, 3, "")
	r.check("payload sent while locked", float64(during.PayloadBytes), measure.AtMost, float64(3*r.size+framing), "B")
	r.check("from the lift to the write", recovery.Seconds(), measure.AtMost, 4, "s")
	r.report.Checks = append(r.report.Checks, measure.NewCheck("CPU while locked", during.CPUPercent, measure.AtMost, 2, "%"))
	return nil
}
