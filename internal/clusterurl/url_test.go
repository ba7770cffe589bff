package clusterurl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASchemeWithoutItsDriverNamesTheImport(t *testing.T) {
	_, _, err := Resolve("hbase+zk://localhost:2181")
	assert.ErrorContains(t, err, `import _ "github.com/sluice/sluice/drivers/hbase"`)
}

func TestParseSplitsAURLAndShowsOnlyItsAddresses(t *testing.T) {
	u, err := Parse("\uFEFF HBase+zk://al%69ce@REALM:p@ss:%2F@[::1]:1 ,\t[fe80::1%25lo]:2,\u00a0localhost:3/a/b/?family=c+%26d&\r\n")
	require.NoError(t, err)
	assert.Equal(t, "hbase+zk://[::1]:1,[fe80::1%lo]:2,localhost:3/a/b", u.String())
	assert.Equal(t, []string{"alice@REALM", "p@ss:/", "c+&d"}, []string{u.Value("user"), u.password, u.Value("family")})
}
