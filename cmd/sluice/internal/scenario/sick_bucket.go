package scenario

import (
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

var sickBucketVolume = volume{rate: 1000, size: 1 << 10}

var sickBucket = Scenario{
	Name:   "sick-bucket",
	volume: sickBucketVolume,
	setUp: func(v volume) string {
		return fmt.Sprintf("1 of 8 buckets rejects for 10 s; %v with keys and a quarter as many without, a memory limit of %.1f MiB, Shed()", v, v.memoryLimit(sickBucketVolume)/smallestLimit)
	},
	tooLight: func(v volume) error {
		if v.charged() < sickBucketVolume.charged() {
			return fmt.Errorf("the sick bucket must fill the memory limit, which takes a --rate of %.0f at this size", math.Ceil(v.rate*sickBucketVolume.charged()/v.charged()))
		}
		return nil
	},
	// Small batches make keyless records change bucket often, so they do meet the sick one.
	tables: map[string]embedded.TableConfig{"events": {Buckets: 8, BatchBytes: 16 << 10}},
	script: playSickBucket,
}

func playSickBucket(r *run) error {
	const sick = 7
	limit, keyedPerSecond, keylessPerSecond := r.memoryLimit(sickBucketVolume), r.rate, r.rate/4
	if err := r.open(sluice.WithMemoryLimit(int64(limit))); err != nil {
		return err
	}
	keyed := r.flow(load{table: "events", size: r.size, buckets: span(8), shed: true})
	keyless := r.flow(load{table: "events", size: r.size, shed: true})

	r.begin("before")
	stopKeyed, stopKeyless := keyed.steady(keyedPerSecond), keyless.steady(keylessPerSecond)
	r.sleep(2 * calm)

	during := r.begin("during")
	lift := r.lockDisk("1 of 8 buckets rejects", r.cluster.Table("events").Bucket(sick).LockDisk)
	r.sleep(10 * time.Second)

	r.begin("after")
	lift()
	keyed.drain()
	r.sleep(2 * calm)
	stopKeyed()
	stopKeyless()
	keyed.drain()
	keyless.drain()

	r.checkUnaffected(bystanders{"healthy buckets", keyed, span(sick), keyedPerSecond*7/8 + keylessPerSecond}, during)

	// Shedding outlasts the fault, until the client's hold ends, so it is counted over the whole run.
	shedSick := len(filter(keyed.refused(), func(f fate) bool { return f.bucket == sick }))
	shedHealthy := len(keyed.refused()) - shedSick
	free := keyless.dueDuring(during)
	strayed := len(filter(free, func(f fate) bool { return f.bucket == sick || f.err != nil }))
	r.check("records shed for the sick bucket", float64(shedSick), measure.AtLeast, 1, "")
	r.checkNone("records shed for healthy buckets", int64(shedHealthy))
	r.check("keyless records shed", float64(len(keyless.refused())), measure.AtMost, float64(len(free)/100), "")
	r.check("keyless records shed or sent to the sick bucket", percent(float64(strayed), float64(len(free))), measure.AtMost, 1, "%")

	r.mu.Lock()
	defer r.mu.Unlock()
	r.check("peak of records without a result", float64(r.peakUnresolved), measure.AtMost, limit, "B")
	r.checkMemoryCharged(limit)
	return nil
}
