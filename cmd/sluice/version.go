package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is what the go command stamped: a tag, or a pseudo-version that names the commit.
func version() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
