//go:build unix

package spooldir

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// checkOwner refuses another user's spool. Opening one writes new files, which its service could not read if they were root's.
func checkOwner(dir string) error {
	// A directory without this file is no spool, which opening it reports.
	if info, err := os.Stat(filepath.Join(dir, "format")); err == nil {
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
			return fmt.Errorf("%s belongs to user %d, whose service could not read files of yours: run this as that user", plain(dir), owner)
		}
	}
	return nil
}
