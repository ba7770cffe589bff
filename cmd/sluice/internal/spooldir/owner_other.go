//go:build !unix

package spooldir

// checkOwner has nothing to check where new files inherit the permissions of their directory.
func checkOwner(string) error { return nil }
