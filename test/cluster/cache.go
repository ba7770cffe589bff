package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// cached returns the folder that fill made from recipe, and calls fill only if no process has done so.
// The name is for people; the recipe is everything that the content depends on.
func cached(ctx context.Context, name, recipe string, fill func(dir string) error) (string, error) {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(userCache, "sluice-clusters")
	digest := sha256.Sum256([]byte(recipe))
	entry := filepath.Join(root, fmt.Sprintf("%s-%x", name, digest[:6]))
	if exists(entry) {
		return entry, nil
	}

	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	// One lock covers all entries, because Maven runs can corrupt each other's local repository.
	unlock, err := lockFile(ctx, filepath.Join(root, "lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(entry) {
		return entry, nil
	}
	return entry, fillAtomically(entry, fill)
}

// fillAtomically lets dir appear only once it is complete, so an interrupted fill is never trusted.
func fillAtomically(dir string, fill func(dir string) error) error {
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
