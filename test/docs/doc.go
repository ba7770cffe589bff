// Package docs runs the Go snippets of the README and the manual, and measures
// what they claim about healthy buckets.
//
// Each snippet must stand, line for line, in a test of the module. Those that
// need a real HBase or Fluss are in the packages that start one.
package docs
