package flussrow

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// retentionOf takes the names and values of settings in turn.
func retentionOf(t *testing.T, settings ...string) *Retention {
	properties := map[string]string{"table.auto-partition.enabled": "true"}
	for i := 0; i < len(settings); i += 2 {
		properties["table.auto-partition."+settings[i]] = settings[i+1]
	}
	r, err := parseRetention(properties, []string{"region", "day"})
	require.NoError(t, err)
	return r
}

var now = time.Date(2024, 3, 31, 23, 30, 0, 0, time.UTC)

func TestTheOldestRetainedPartitionIsNamedAsJavaNamesIt(t *testing.T) {
	for _, c := range []struct{ unit, kept, format, want string }{
		{"YEAR", "2", "", "2022"}, {"QUARTER", "1", "", "20234"}, {"MONTH", "1", "", "202402"}, {"", "", "", "20240324"},
		{"HOUR", "24", "", "2024033023"}, {"quarter", "0", "yyyy-'Q'Q", "2024-Q1"}, {"DAY", "31", "yyyy-MM-dd", "2024-02-29"},
	} {
		require.Equal(t, c.want, retentionOf(t, "time-unit", c.unit, "num-retention", c.kept, "time-format", c.format).oldest(now))
	}
	require.Nil(t, retentionOf(t, "num-retention", "-1"))
	require.Nil(t, retentionOf(t, "enabled", "false"))
	require.Equal(t, 1, retentionOf(t, "key", "day").Part)
}

func TestAPartitionExpiresInTheTablesZoneWhateverTheClients(t *testing.T) {
	r := retentionOf(t, "time-zone", "GMT+14:00")
	midnight := time.Date(2024, 3, 31, 10, 0, 0, 0, time.UTC)
	for _, client := range []string{"GMT-12", "UTC", "GMT+14"} {
		for _, hasExpired := range []func(string, time.Time) bool{r.HasExpired, r.HasExpiredHere} {
			require.False(t, hasExpired("20240324", midnight.Add(-time.Second).In(JavaZone(client))))
			require.True(t, hasExpired("20240324", midnight.In(JavaZone(client))))
		}
	}
}

func TestWithoutAZoneAPartitionHasCertainlyExpiredOnlyOnceItHasEverywhere(t *testing.T) {
	r, inTokyo := retentionOf(t, "time-unit", "HOUR"), now.In(JavaZone("Asia/Tokyo"))
	require.True(t, r.HasExpiredHere("2024033123", inTokyo))
	require.False(t, r.HasExpired("2024033104", inTokyo))
	require.True(t, r.HasExpired("2024033103", inTokyo))
}

func TestAValueIsMisspeltIfASweepWouldDropItRegardlessOfItsAge(t *testing.T) {
	r := retentionOf(t)
	for value, want := range map[string]bool{
		"2024-03-31": true, "2025-12-31": true, "202403": true, "2024033123": true, "-": true, "20240331": false, "unknown": false,
	} {
		require.Equal(t, want, r.IsMisspelt(value), value)
		require.False(t, r.HasExpired(value, now), value)
	}
}
