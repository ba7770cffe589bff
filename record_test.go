package sluice_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var generate = flag.Bool("generate", false, "write record.go from package messages")

// forDrivers is the one type of package messages that the client never shows.
const forDrivers = "Signal"

const recordHeader = `// Code generated from package messages by record_test.go. DO NOT EDIT.

//go:generate go test -run TestEveryMessageIsNamedAndDocumented . -generate

package sluice

import (
	"math/big"
	"time"

	"github.com/sluice/sluice/messages"
)
`

// go doc shows neither the fields nor the methods of an alias, so record.go has them in the alias's comment.
func TestEveryMessageIsNamedAndDocumented(t *testing.T) {
	w := &aliasWriter{t: t}
	w.WriteString(recordHeader)
	pkg := parseMessages(t)
	for _, typ := range pkg.Types {
		if typ.Name != forDrivers {
			w.alias(typ)
		}
	}
	w.values(slices.Concat(pkg.Consts, pkg.Vars), "")
	w.functions(pkg.Funcs)
	want, err := format.Source([]byte(w.String()))
	require.NoError(t, err)
	assert.NotContains(t, string(want), forDrivers, "a field or a method has a type that package sluice does not name")

	if *generate {
		require.NoError(t, os.WriteFile("record.go", want, 0o644))
	}
	got, err := os.ReadFile("record.go")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got), `record.go is out of date; run "go generate"`)
}

func parseMessages(t *testing.T) *doc.Package {
	paths, err := filepath.Glob("messages/*.go")
	require.NoError(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		require.NoError(t, err)
		files = append(files, file)
	}
	pkg, err := doc.NewFromFiles(positions, files, "messages")
	require.NoError(t, err)
	slices.SortFunc(pkg.Types, func(a, b *doc.Type) int { return int(a.Decl.Pos() - b.Decl.Pos()) })
	return pkg
}

type aliasWriter struct {
	strings.Builder
	t *testing.T
}

func (w *aliasWriter) alias(typ *doc.Type) {
	w.comment(typ.Doc)
	if s, ok := typ.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType); ok {
		w.list(append(w.fields(typ.Name, s.Fields.List), w.methods(typ.Methods)...))
	}
	fmt.Fprintf(w, "type %s = messages.%[1]s\n", typ.Name)
	w.values(typ.Consts, typ.Name)
	w.functions(typ.Funcs)
}

// fields returns the fields' comments, with each name followed by its type. A comment may cover the fields after its own too.
func (w *aliasWriter) fields(owner string, fields []*ast.Field) (comments []string) {
	for _, f := range fields {
		if f.Doc != nil || comments == nil {
			comments = append(comments, f.Doc.Text())
		}
		last := &comments[len(comments)-1]
		for _, name := range f.Names {
			at := regexp.MustCompile(`\b` + name.Name + `\b`).FindStringIndex(*last)
			require.NotNil(w.t, at, "no comment describes messages.%s.%s", owner, name)
			*last = fmt.Sprintf("%s (%s)%s", (*last)[:at[1]], types.ExprString(f.Type), (*last)[at[1]:])
		}
	}
	return comments
}

func (w *aliasWriter) methods(methods []*doc.Func) (comments []string) {
	for _, m := range methods {
		meaning, described := strings.CutPrefix(m.Doc, m.Name)
		require.True(w.t, described, "no comment describes messages.%s.%s", m.Orig, m.Name)
		comments = append(comments, fmt.Sprintf("%s.%s%s:%s", m.Decl.Recv.List[0].Names[0], m.Name, signature(m), meaning))
	}
	return comments
}

// values writes constants with their type, by which go doc shows them under it.
func (w *aliasWriter) values(groups []*doc.Value, typ string) {
	for _, group := range groups {
		w.comment(group.Doc)
		fmt.Fprintln(w, group.Decl.Tok, "(")
		for _, spec := range group.Decl.Specs {
			value := spec.(*ast.ValueSpec)
			fmt.Fprintf(w, "%s %s = messages.%[1]s", value.Names[0], typ)
			if meaning := strings.Fields(value.Doc.Text()); len(meaning) > 0 {
				w.WriteString(" // " + strings.Join(meaning[1:], " "))
			}
			w.WriteString("\n")
		}
		w.WriteString(")\n")
	}
}

func (w *aliasWriter) functions(functions []*doc.Func) {
	for _, f := range functions {
		var arguments []string
		spread := ""
		for _, parameter := range f.Decl.Type.Params.List {
			for _, name := range parameter.Names {
				arguments = append(arguments, name.Name)
			}
			if _, variadic := parameter.Type.(*ast.Ellipsis); variadic {
				spread = "..."
			}
		}
		w.comment(f.Doc)
		fmt.Fprintf(w, "func %s%s { return messages.%[1]s(%[3]s%s) }\n", f.Name, signature(f), strings.Join(arguments, ", "), spread)
	}
}

func signature(f *doc.Func) string { return strings.TrimPrefix(types.ExprString(f.Decl.Type), "func") }

// comment starts a declaration.
func (w *aliasWriter) comment(text string) {
	w.WriteString("\n")
	for line := range strings.Lines(text) {
		w.WriteString("// " + line)
	}
}

func (w *aliasWriter) list(items []string) {
	const width = 140
	for _, item := range items {
		line := "//   -"
		for word := range strings.FieldsSeq(item) {
			if len(line)+len(word) >= width {
				w.WriteString(line + "\n")
				line = "//    "
			}
			line += " " + word
		}
		w.WriteString(line + "\n")
	}
}
