// Package release checks what users get: that the module installs from a git
// URL, links only what a program imports, and keeps its exported API.
//
// Those tests carry the build tag "release":
//
//	go test -tags release ./test/release
package release
