// Package optional holds the parts of the Kafka driver that a program links only if it imports them.
package optional

import (
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/internal/clusterurl"
)

// Kerberos is nil unless the program imports drivers/kafka/kerberos.
var Kerberos func(clusterurl.Access) (sasl.Mechanism, error)
