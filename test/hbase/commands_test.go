//go:build clusters

package hbase

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/drivers/hbase"
)

func TestTheCommandsWorkOnHBase(t *testing.T) {
	s := newScene(t, newer.get(t), "m")
	binary := filepath.Join(t.TempDir(), "sluice.exe")
	output, err := exec.CommandContext(s.ctx, "go", "build", "-o", binary, "../../cmd/sluice").CombinedOutput()
	s.NoError(err, "%s", output)
	sluice := func(stdin string, args ...string) string {
		command := exec.CommandContext(s.ctx, binary, args...)
		command.Stdin, command.Stderr = strings.NewReader(stdin), os.Stderr
		output, err := command.Output()
		s.NoError(err, "%s", output)
		return string(output)
	}
	seeds, quorum := "hbase://"+s.hbase.Seeds()[0], "hbase+zk://"+s.hbase.ZooKeeper()[0]

	sluice(`{"id":"a,b"}`+"\n"+`{"id":"z"}`, "put", "--target", quorum+"/hbase", "--table", s.table, "--key", "id")
	s.Equal(map[string]string{"a,b/d:v": `{"id":"a,b"}`, "z/d:v": `{"id":"z"}`}, s.javaSees())
	const rows = `{"key":"z","found":true,"value":"{\"id\":\"z\"}"}` + "\n" + `{"key":"absent","found":false}` + "\n"
	s.Equal(rows, sluice("z\nabsent\n", "get", "--target", quorum, "--table", s.table))
	s.open(hbase.Config{TLS: certificate.MutualTLS()}) // a JVM's first handshake can outlast the command's patience
	s.Equal(rows, sluice("", "get", "--target", seeds, "--table", s.table, "z", "absent",
		"--tls-ca", certificate.CertFile, "--tls-cert", certificate.KeyStoreFile))

	s.table += "-bench"
	var report struct {
		Applied int
		Lost    *int
	}
	s.NoError(json.Unmarshal([]byte(sluice("", "bench", "--json", "--target", seeds, "--table", s.table,
		"--create", "--buckets", "3", "--rate", "10000", "--duration", "1s")), &report))
	s.Equal(new(0), report.Lost)
	s.Len(s.javaSees(), report.Applied)
	s.Len(s.regions(), 3)

	s.table += "-ycsb"
	var mixed struct{ Gets struct{ Offered, Found int } }
	s.NoError(json.Unmarshal([]byte(sluice("", "bench", "--json", "--target", seeds, "--table", s.table,
		"--create", "--buckets", "1", "--workload", "b", "--keys", "300", "--rate", "1000", "--duration", "300ms")), &mixed))
	s.Positive(mixed.Gets.Found)
	s.Equal(mixed.Gets.Offered, mixed.Gets.Found)
	s.Len(s.javaSees(), 300)
}
