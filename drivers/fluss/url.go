package fluss

import (
	"context"

	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
)

func init() { clusterurl.Register("fluss", fromURL) }

func fromURL(u *clusterurl.URL) (driver.Driver, error) {
	config, createPartitions := Config{Seeds: u.Seeds}, true
	access, err := u.Read(clusterurl.System{Name: "Fluss", Mechanisms: []string{"plain"}, Settings: map[string]clusterurl.Setting{
		"key-column":        clusterurl.Text(&config.KeyColumn),
		"value-column":      clusterurl.Text(&config.ValueColumn),
		"create-partitions": clusterurl.Bool(&createPartitions),
		"max-record-bytes":  clusterurl.Bytes(&config.MaxRecordBytes),
	}})
	if err != nil {
		return nil, err
	}
	config.DisablePartitionCreation = !createPartitions
	if access.Mechanism != "" {
		config.Credentials = func(context.Context) (user, password string, err error) {
			password, err = access.Secret()
			return access.User, password, err
		}
	}
	return New(config), nil
}

// Credentials lets this module's commands log in to the same cluster in the same way.
func (d flussDriver) Credentials() flusswire.Credentials { return d.config.Credentials }
