// Package kafkasim runs the client and its Kafka driver against fake brokers in fake time. A seed draws
// the workload, and the moments at which brokers lag, lie, move leaders, change cluster and hang up.
// Every result is then checked against what the brokers hold.
//
// A seed does not fix the order of goroutines, so a failure prints its timeline. To run more seeds:
//
//	go test ./test/kafkasim -first-seed=1000 -seeds=5000
package kafkasim
