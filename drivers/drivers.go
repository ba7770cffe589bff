// Package drivers holds the handle that each of its subpackages returns.
package drivers

import "github.com/sluice/sluice/internal/driver"

// A Driver is the configuration of one cluster, to be passed to sluice.Open.
// It holds no resources and may be used for any number of clients.
//
// Only this module can implement it or call its methods, which may change.
type Driver interface {
	driver.Driver
}
