package checkpoint

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func openIn(dir string) (*File, error) {
	return Open(filepath.Join(dir, "load"), filepath.Join(dir, "failed"), Load{Table: "t"})
}

func TestVersion1IsRead(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "load"), []byte(`{"sluice_checkpoint":1,"load":{"table":"t"},"finished":false,
		"counts":{"applied":5},"dead_letters":{"size":0,"crc32":0},"maybe_sent":8,"watermark":2,"spans":[[4,5],[7,7]]}`), 0o600))
	f, err := openIn(dir)
	require.NoError(t, err)
	defer f.Close()
	for i, want := range []bool{true, true, false, true, true, false, true, false, false} {
		assert.Equal(t, want, f.WasDone(int64(i+1)), i+1)
	}
	assert.True(t, f.MaybeStored(8))
	assert.False(t, f.MaybeStored(9))
}

func TestAFileThatIsNotTheLoadsOwnIsRefusedAndKept(t *testing.T) {
	for _, test := range []struct{ name, content, want string }{
		{"load", `{"id":1}`, "is no checkpoint"},
		{"load", `{"sluice_checkpoint":2}`, "its version is 2"},
		{"load", `{"sluice_checkpoint":1,"spans":[[5,3]]}`, "is damaged"},
		{"failed", "edited", "is not the dead letters"},
		{"failed", "letter\nsomething else", "is not the dead letters"},
	} {
		dir := t.TempDir()
		f, err := openIn(dir)
		require.NoError(t, err)
		_, err = io.WriteString(f.Letters(), "letter\n")
		require.NoError(t, err)
		f.Done(1, Counts{Bad: 1})
		require.NoError(t, f.End(false))
		require.NoError(t, f.Close())

		path := filepath.Join(dir, test.name)
		require.NoError(t, os.WriteFile(path, []byte(test.content), 0o600))
		_, err = openIn(dir)
		assert.ErrorContains(t, err, test.want)
		content, _ := os.ReadFile(path)
		assert.Equal(t, test.content, string(content))
	}
}

func TestASecondRunIsRefusedWhileTheFirstLasts(t *testing.T) {
	dir := t.TempDir()
	f, err := openIn(dir)
	require.NoError(t, err)
	_, err = openIn(dir)
	assert.EqualError(t, err, "another sluice put is using it")
	require.NoError(t, f.Close())
	assert.NoFileExists(t, filepath.Join(dir, "load"), "nothing was sent, so another table may be named")
}

func TestReadingWaitsWhileThereAreTooManyGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := openIn(t.TempDir())
		require.NoError(t, err)
		defer f.Close()
		for i := range int64(maxSpans) {
			f.Done(2*i+2, Counts{})
		}
		require.NoError(t, f.Save())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.NoError(t, f.Allow(ctx, 1), "it fills a gap")
		assert.ErrorIs(t, f.Allow(ctx, 2*maxSpans+1), context.DeadlineExceeded)

		f.Done(1, Counts{})
		require.NoError(t, f.Save())
		assert.NoError(t, f.Allow(t.Context(), 2*maxSpans+1))
	})
}
