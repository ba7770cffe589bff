// Package kafka tests the client with the Kafka driver, through the public API:
// on a fake cluster, and with the build tag clusters on a real broker.
package kafka
