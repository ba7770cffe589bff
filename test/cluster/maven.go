package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"

type artifact struct{ group, name, version string }

// stderrLogger makes a program that logs through SLF4J write to its standard error.
var stderrLogger = artifact{"org.slf4j", "slf4j-simple", "1.7.36"}

// jarSet is some Maven artifacts and all that they need at run time.
type jarSet struct {
	name      string
	artifacts []artifact
	without   []string // names of artifacts to leave out, such as rival loggers
}

// resolve returns a classpath of the jars, and fetches them if they are not cached.
func (s jarSet) resolve(ctx context.Context) (classpath string, err error) {
	recipe := s.pom() + strings.Join(s.without, ",")
	dir, err := cached(ctx, s.name, recipe, func(dir string) error { return s.fetch(ctx, dir) })
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", s.name, err)
	}
	return filepath.Join(dir, "lib", "*"), nil
}

func (s jarSet) fetch(ctx context.Context, dir string) error {
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("install Maven: %w", err)
	}
	pom := filepath.Join(dir, "pom.xml")
	if err := os.WriteFile(pom, []byte(s.pom()), 0o644); err != nil {
		return err
	}
	return runTool(ctx, mvn, "--batch-mode", "--quiet", "--file", pom, copyDependencies,
		"-DincludeScope=runtime",
		"-DexcludeArtifactIds="+strings.Join(s.without, ","),
		"-DoutputDirectory="+filepath.Join(dir, "lib"))
}

func (s jarSet) pom() string {
	var dependencies strings.Builder
	for _, a := range s.artifacts {
		fmt.Fprintf(&dependencies,
			"    <dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			a.group, a.name, a.version)
	}
	return `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sluice</groupId>
  <artifactId>test-cluster</artifactId>
  <version>0</version>
  <dependencies>
` + dependencies.String() + `  </dependencies>
</project>
`
}
