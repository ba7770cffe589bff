package embedded

import (
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/driver"
)

func init() { clusterurl.Register("embedded", fromURL) }

func fromURL(u *clusterurl.URL) (driver.Driver, error) {
	config := Config{Seeds: u.Seeds}
	_, err := u.Read(clusterurl.System{Name: "the embedded cluster", Settings: map[string]clusterurl.Setting{
		"transactional-id":    clusterurl.Text(&config.TransactionalID),
		"transaction-timeout": clusterurl.Duration(&config.TransactionTimeout),
	}})
	if err != nil {
		return nil, err
	}
	return New(config), nil
}
