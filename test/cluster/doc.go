// Package cluster runs real server clusters on loopback for tests.
//
// It needs JDK 17 or later and Maven on the PATH. A server version is fetched the first time it is
// used and kept in the folder sluice-clusters of [os.UserCacheDir]. Test processes may run side by
// side: they share that cache and never pick the same port.
//
// A start takes seconds, so nothing here needs a *testing.T: start a cluster in TestMain, give each
// test its own table, and close the cluster at the end. On Linux the servers also end when the test
// process crashes or times out. Stopping a server in good order and freezing it need Unix signals.
package cluster
