package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tables below name packages by their folder, separated by spaces. A name includes
// the folders beneath it, except "sluice", which is the root package alone. "*" is every package.

// layers are in the order in which imports run: a package may not import one of a later layer.
var layers = []string{
	"messages",
	"throttle batching locator drivers",
	"actors",
	"sluice",
	"monitor spool",
	"cmd",
}

const (
	bucket     = "actors/internal/bucket"
	dispatcher = "actors/internal/dispatch"
	cores      = bucket + " " + dispatcher + " actors/internal/transact locator"
	shells     = "actors/internal/admit actors/internal/deliver actors/internal/transport actors/internal/host actors/internal/task"
	systems    = "drivers/kafka drivers/hbase drivers/fluss drivers/embedded internal/kafka internal/hbase internal/fluss"
)

var importRules = []struct{ rule, from, except, mayNotImport string }{
	{rule: "internal packages stand below the rest", from: "internal", mayNotImport: "sluice actors batching locator throttle drivers monitor cmd"},
	{rule: "only the host knows protoactor-go", from: "*", except: "actors/internal/host", mayNotImport: "github.com/asynkron/protoactor-go"},
	{rule: "only the spool knows Pebble", from: "*", except: "spool", mayNotImport: "github.com/cockroachdb/pebble"},
	{rule: "only the command links the spool", from: "*", except: "spool cmd examples", mayNotImport: "spool"},
	{rule: "the engine names no driver", from: "sluice actors batching locator throttle internal/engine", mayNotImport: systems},
	{rule: "the cores know each other only by messages", from: cores, mayNotImport: cores},
	{rule: "the cores do not know what runs them", from: cores, mayNotImport: shells},
}

func TestImportsRunOneWay(t *testing.T) {
	sources := parseSources(t)
	for i, layer := range layers {
		forbidImports(t, sources, layer, "", strings.Join(layers[i+1:], " "))
	}
}

func TestImportRules(t *testing.T) {
	sources := parseSources(t)
	for _, r := range importRules {
		t.Run(r.rule, func(t *testing.T) { forbidImports(t, sources, r.from, r.except, r.mayNotImport) })
	}
}

func TestStateMachinesHaveNoGoroutineLockOrClock(t *testing.T) {
	forbidden := strings.Fields(`sync.Mutex sync.RWMutex sync.Cond sync.WaitGroup mono.Clock mono.NewClock mono.Wall
		time.Now time.Since time.Until time.Sleep time.After time.AfterFunc time.Tick time.NewTimer time.NewTicker`)

	for _, s := range selectSources(t, parseSources(t), cores+" batching throttle") {
		for node := range ast.Preorder(s.syntax) {
			switch node := node.(type) {
			case *ast.GoStmt:
				t.Errorf("%s has a go statement", s.file)
			case *ast.SelectorExpr:
				if pkg, ok := node.X.(*ast.Ident); ok && slices.Contains(forbidden, pkg.Name+"."+node.Sel.Name) {
					t.Errorf("%s uses %s.%s", s.file, pkg.Name, node.Sel.Name)
				}
			}
		}
	}
}

// A source is a Go file of the product, whatever its build tags.
type source struct {
	file, pkg string
	syntax    *ast.File
}

func parseSources(t *testing.T) (sources []source) {
	root := os.DirFS("../..")
	require.NoError(t, fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (file == "test" || entry.Name() == "testdata" || file != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), "../../"+file, nil, parser.SkipObjectResolution)
		sources = append(sources, source{file, shortName(path.Join(module, path.Dir(file))), syntax})
		return err
	}))
	return sources
}

// shortName returns the name that the tables use for an import path.
func shortName(importPath string) string {
	if importPath == module {
		return "sluice"
	}
	return strings.TrimPrefix(importPath, module+"/")
}

func among(pkg, names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool {
		return name == "*" || pkg == name || strings.HasPrefix(pkg, name+"/")
	})
}

// selectSources fails if there are none, so that a renamed folder cannot switch a rule off.
func selectSources(t *testing.T, sources []source, names string) []source {
	selected := slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return !among(s.pkg, names) })
	require.NotEmpty(t, selected, "no package among: %s", names)
	return selected
}

func forbidImports(t *testing.T, sources []source, from, except, forbidden string) {
	for _, s := range selectSources(t, sources, from) {
		for _, spec := range s.syntax.Imports {
			if imported := shortName(strings.Trim(spec.Path.Value, `"`)); among(imported, forbidden) && !among(s.pkg, except) {
				t.Errorf("%s imports %s", s.file, imported)
			}
		}
	}
}
