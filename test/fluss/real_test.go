//go:build clusters

package fluss

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/cluster"
)

// A realCluster is the servers, and the Java client as a witness.
type realCluster struct {
	*cluster.Fluss
	java *cluster.FlussWitness
}

func startReal(settings map[string]string) (*realCluster, error) {
	servers, err := cluster.StartFluss(context.Background(), cluster.FlussConfig{Settings: settings})
	if err != nil {
		return nil, err
	}
	java, err := servers.StartWitness(context.Background(), cluster.FlussPlain, nil,
		"client.scanner.log.fetch.wait-max-time=20ms", "client.lookup.batch-timeout=1ms", "client.writer.batch-timeout=1ms")
	if err != nil {
		return nil, errors.Join(err, servers.Close())
	}
	return &realCluster{servers, java}, nil
}

func (c *realCluster) stop() error { return errors.Join(c.java.Close(), c.Close()) }

// maxPartitions is low, so that a test can reach it.
const maxPartitions = 12

var startShared = sync.OnceValues(func() (*realCluster, error) {
	c, err := startReal(map[string]string{"max.partition.num": strconv.Itoa(maxPartitions), "auto-partition.check.interval": "500ms"})
	if err == nil {
		stopShared = c.stop
	}
	return c, err
})

func shared(t *testing.T) *realCluster {
	c, err := startShared()
	require.NoError(t, err)
	return c
}

func (c *realCluster) open(t *testing.T, opts ...sluice.Option) *sluice.Client {
	return open(t, fluss.Config{Seeds: c.Seeds(cluster.FlussPlain)}, opts...)
}

var tables atomic.Int64

// newTable creates a table that is dropped after the test.
func (c *realCluster) newTable(t *testing.T, definition cluster.FlussTable) string {
	name := fmt.Sprint("table", tables.Add(1))
	require.NoError(t, c.java.CreateTable(t.Context(), name, definition))
	t.Cleanup(func() { assert.NoError(t, c.java.DropTable(context.Background(), name)) })
	return name
}

// columnsOf takes each column as its name, a space and its type.
func columnsOf(declarations ...string) (columns []cluster.FlussColumn) {
	for _, declaration := range declarations {
		name, sqlType, _ := strings.Cut(declaration, " ")
		columns = append(columns, cluster.FlussColumn{Name: name, Type: sqlType})
	}
	return columns
}

func (c *realCluster) scan(t *testing.T, table string, columns ...string) []cluster.FlussChange {
	changes, err := c.java.Scan(t.Context(), table, columns...)
	require.NoError(t, err)
	return changes
}

// requireJavaFinds looks up the key, which is the first keyWidth fields of the row.
func (c *realCluster) requireJavaFinds(t *testing.T, table string, keyWidth int, rows ...[]sluice.Field) {
	t.Helper()
	var keys []cluster.FlussRow
	for _, row := range rows {
		keys = append(keys, javaRow(row[:keyWidth]...))
	}
	found, err := c.java.Lookup(t.Context(), table, keys...)
	require.NoError(t, err)
	for i, row := range rows {
		requireRow(t, row, found[i])
	}
}

// requireRow names the first column that differs.
func requireRow(t *testing.T, want []sluice.Field, got cluster.FlussRow) {
	t.Helper()
	var values []json.RawMessage
	require.NoError(t, json.Unmarshal(got, &values))
	require.Len(t, values, len(want), "%s", got)
	for i, f := range want {
		require.Equal(t, javaValue(f), string(values[i]), "column %s", f.Name)
	}
}

func javaRow(fields ...sluice.Field) cluster.FlussRow {
	return cluster.FlussRow(javaValue(sluice.Row("", fields...)))
}

// javaValue writes a field as the witness does. It shares no code with the driver.
func javaValue(f sluice.Field) string {
	var text string
	switch f.Kind() {
	case messages.KindNull:
		return "null"
	case messages.KindList, messages.KindMap, messages.KindRow:
		var items []string
		for _, item := range f.Items() {
			items = append(items, javaValue(item))
		}
		return "[" + strings.Join(items, ",") + "]"
	case messages.KindBool:
		text = fmt.Sprint(f.Bool())
	case messages.KindFloat32:
		text = fmt.Sprint(math.Float32bits(float32(f.Float())))
	case messages.KindFloat64:
		text = fmt.Sprint(math.Float64bits(f.Float()))
	case messages.KindString, messages.KindBytes:
		text = hex.EncodeToString(f.Bytes())
	case messages.KindDecimal:
		unscaled, scale := f.Decimal()
		text = new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(int(scale))
	case messages.KindTime:
		text = f.Time().Format("2006-01-02T15:04:05.000000000")
		for strings.HasSuffix(text, "000") && strings.Contains(text, ".") {
			text = strings.TrimSuffix(text[:len(text)-3], ".")
		}
		text += "Z"
	case messages.KindDuration:
		text = fmt.Sprint(int64(f.Duration() / time.Millisecond))
	default:
		text = fmt.Sprint(f.Int())
	}
	return `"` + text + `"`
}

// keyValue takes apart a row of cluster.FlussKeyValue.
func keyValue(t *testing.T, row cluster.FlussRow) (key, value []byte) {
	var texts [2]*string
	require.NoError(t, json.Unmarshal(row, &texts))
	var columns [2][]byte
	for i, text := range texts {
		if text != nil {
			var err error
			columns[i], err = hex.AppendDecode([]byte{}, []byte(*text))
			require.NoError(t, err)
		}
	}
	return columns[0], columns[1]
}
