//go:build release

package release

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tag = "v0.999.0"

// publish tags the last commit in a clone, and returns the environment of a user who gets the module from there.
func publish(t *testing.T) (env []string) {
	origin := t.TempDir()
	run(t, ".", nil, "git", "clone", "--bare", "--depth=1", "file://"+run(t, ".", nil, "git", "rev-parse", "--show-toplevel"), origin)
	run(t, origin, nil, "git", "update-ref", "refs/tags/"+tag, "HEAD")
	goEnv := func(name string) string { return run(t, ".", nil, "go", "env", name) }
	return []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + path.Dir(module), "GONOPROXY=" + path.Dir(module), "GONOSUMDB=*", "GOWORK=off",
		// The made-up version must stay out of the real module cache, which only serves the dependencies.
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download," + goEnv("GOPROXY"),
		// Without -trimpath each new module cache would miss the build cache.
		"GOFLAGS=-modcacherw -trimpath",
	}
}

func TestFromAGitURL(t *testing.T) {
	env := publish(t)

	t.Run("the command installs and knows its version", func(t *testing.T) {
		bin := t.TempDir()
		run(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/sluice@latest")
		assert.Contains(t, run(t, bin, nil, filepath.Join(bin, "sluice"), "--version"), "sluice version "+tag+" ")
	})

	t.Run("a program for Kafka builds and links nothing else", func(t *testing.T) {
		program := t.TempDir()
		require.NoError(t, os.CopyFS(program, os.DirFS("testdata/kafkaonly")))
		run(t, program, env, "go", "mod", "init", "example.com/kafkaonly")
		run(t, program, env, "go", "get", module, module+"/drivers/kafka")
		assert.Contains(t, run(t, program, env, "go", "run", "."), "Seeds")

		linked := strings.Fields(run(t, program, env, "go", "list", "-deps", "."))
		require.Contains(t, linked, "github.com/twmb/franz-go/pkg/kmsg")
		for _, pkg := range linked {
			assert.NotRegexp(t, `arrow|zookeeper|jcmturner|kerberos|/kgo|hbase|fluss|drivers/embedded|/sluice/monitor|pebble`, pkg)
		}
	})
}
