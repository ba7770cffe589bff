package release

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/sluice/sluice"

// run returns a command's standard output. env adds to the environment.
func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(command.Environ(), env...)
	output, err := command.Output()
	require.NoError(t, err, "%s\n%s", command, stderr.String())
	return strings.TrimSpace(string(output))
}

// listAPI returns a sorted line for each promise that the packages make.
func listAPI(t *testing.T, packages ...string) (lines []string) {
	compiled := map[string]string{}
	for line := range strings.SplitSeq(run(t, ".", nil, append([]string{"go", "list", "-export", "-f={{.ImportPath}} {{.Export}}"}, packages...)...), "\n") {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for path := range compiled {
		pkg, err := loader.Import(path)
		require.NoError(t, err)
		l := lister{pkg: pkg}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				l.object(pkg.Scope().Lookup(name))
			}
		}
		lines = append(lines, l.lines...)
	}
	slices.Sort(lines)
	return lines
}

type lister struct {
	pkg   *types.Package
	lines []string
}

func (l *lister) add(format string, args ...any) {
	line := l.pkg.Path() + ": " + fmt.Sprintf(format, args...)
	l.lines = append(l.lines, strings.TrimSpace(strings.ReplaceAll(line, module, "sluice")))
}

func (l *lister) name(t types.Type) string { return types.TypeString(t, types.RelativeTo(l.pkg)) }

func (l *lister) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", o.Name(), l.name(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", o.Name(), l.name(o.Type()))
	case *types.Func:
		l.add("func %s%s", o.Name(), l.signature(o.Signature()))
	case *types.TypeName:
		if named, ok := o.Type().(*types.Named); ok {
			l.definition(named)
		} else {
			l.add("type %s = %s", o.Name(), l.name(types.Unalias(o.Type())))
		}
	}
}

func (l *lister) definition(t *types.Named) {
	name := t.Obj().Name()
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		l.add("type %s struct", l.name(t))
		for i := range underlying.NumFields() {
			if f := underlying.Field(i); f.Exported() {
				l.add("%s %s.%s %s %s", map[bool]string{false: "field", true: "embedded"}[f.Embedded()], name, f.Name(), l.name(f.Type()), underlying.Tag(i))
			}
		}
	case *types.Interface: // on one line, since a new method breaks those who implement it
		var methods []string
		for m := range underlying.Methods() {
			methods = append(methods, m.Name()+l.signature(m.Signature()))
		}
		l.add("type %s interface{%s}", l.name(t), strings.Join(methods, "; "))
	case *types.Signature:
		l.add("type %s func%s", l.name(t), l.signature(underlying))
	default:
		l.add("type %s %s", l.name(t), l.name(underlying))
	}
	ofValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		m, receiver := selection.Obj().(*types.Func), name
		if ofValue.Lookup(m.Pkg(), m.Name()) == nil {
			receiver = "*" + name
		}
		if m.Exported() {
			l.add("method (%s) %s%s", receiver, m.Name(), l.signature(m.Signature()))
		}
	}
}

// signature leaves out the names of parameters and results, which are no promise.
func (l *lister) signature(s *types.Signature) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	text := ""
	for p := range s.TypeParams().TypeParams() {
		text += ", " + l.name(p) + " " + l.name(p.Constraint())
	}
	if text != "" {
		text = "[" + text[2:] + "]"
	}
	return text + strings.TrimPrefix(l.name(types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())), "func")
}

func TestTheListingHasEveryPromiseAndNothingElse(t *testing.T) {
	assert.Equal(t, `const Fast Mode = 1
embedded Box.Mode Mode
field Box.Item T json:"item"
func New[T comparable](T, ...Mode) (*Box[T], error)
method (*Box) Set(T)
method (Box) String() string
method (Mode) String() string
type Box[T any] struct
type Mode uint8
type Sink interface{Put(Span) error}
type Span = time.Duration
var ErrEmpty error`, strings.ReplaceAll(strings.Join(listAPI(t, "./testdata/sample"), "\n"), "sluice/test/release/testdata/sample: ", ""))
}
