// Package load checks that the client's memory and work stay in proportion:
// to its limit under overload, to the number of buckets, and over time.
//
// The ten-minute soak and the benchmark of 100,000 buckets run only on request:
//
//	go test ./test/load -tags soak -run Soak -v -timeout 20m
//	go test ./test/load -run '^$' -bench Buckets -benchtime 1x
package load
