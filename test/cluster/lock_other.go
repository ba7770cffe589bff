//go:build !unix || aix || solaris

package cluster

import "context"

// lockFile excludes nobody where there is no flock. Processes may then fill the same cache entry
// at once, and the first to finish wins.
func lockFile(context.Context, string) (unlock func(), err error) {
	return func() {}, nil
}
