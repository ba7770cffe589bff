// Package simulation runs the client against the embedded cluster in fake
// time, under a workload and a schedule of faults drawn from a seed, and then
// checks every result against the server's own log.
//
// A seed fixes the schedule but not the order of goroutines, so a failure
// prints its timeline. To run other seeds than the usual ones:
//
//	go test ./test/simulation -first-seed=1000 -seeds=5000
package simulation
