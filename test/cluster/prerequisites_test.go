package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMissingJDKSaysWhatToInstall(t *testing.T) {
	useBareMachine(t)
	_, err := StartKafka(t.Context(), KafkaConfig{})
	require.ErrorContains(t, err, "install JDK 17 or later")
}

func TestMissingMavenSaysWhatToInstall(t *testing.T) {
	useBareMachine(t)
	_, err := KafkaConfig{}.withDefaults().jars().resolve(t.Context())
	require.ErrorContains(t, err, "install Maven")
}

// useBareMachine hides every program, and the user's cache on every system.
func useBareMachine(t *testing.T) {
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
}
