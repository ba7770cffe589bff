package wait

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyASlowStepIsAnnouncedAndItEndsAtItsLimit(t *testing.T) {
	const notice = "waiting up to 5s for the table\n"
	for takes, want := range map[time.Duration]struct{ said, failure string }{
		quiet / 2:   {},
		time.Second: {said: notice},
		time.Hour:   {said: notice, failure: "waited 5s for the table: context deadline exceeded"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			start := time.Now()
			_, err := For(t.Context(), &out, "the table", 5*time.Second, func(ctx context.Context) (time.Time, error) {
				select {
				case now := <-time.After(takes):
					return now, nil
				case <-ctx.Done():
					return time.Time{}, ctx.Err()
				}
			})
			assert.Equal(t, min(takes, 5*time.Second), time.Since(start))
			if want.failure == "" {
				assert.NoError(t, err)
			} else {
				assert.EqualError(t, err, want.failure)
			}
			time.Sleep(time.Minute)
			assert.Equal(t, want.said, out.String())
		})
	}
}
