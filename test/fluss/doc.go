// Package fluss tests the client on the Fluss driver: against a scripted server,
// and with the build tag "clusters" against a real cluster and the Java client.
package fluss
