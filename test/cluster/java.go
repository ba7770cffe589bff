package cluster

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

const minJavaRelease = 17

//go:embed java/*.java
var javaSources embed.FS

// quickStartFlags give up peak speed for a JVM that starts soon on few cores.
var quickStartFlags = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

var commonFlags = []string{
	"-XX:-UsePerfData",                          // a killed JVM would leave the file behind
	"-Xlog:disable", "-Xlog:all=warning:stderr", // standard output may carry data
	"-Djava.net.preferIPv4Stack=true",
	"-Dorg.slf4j.simpleLogger.showDateTime=true",
}

// requireJDK says what to install unless a recent java and a compiler are on the PATH.
func requireJDK(ctx context.Context) error {
	err := checkJDK(ctx)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("install JDK %d or later: %w", minJavaRelease, err)
	}
	return err
}

func checkJDK(ctx context.Context) error {
	if _, err := exec.LookPath("javac"); err != nil {
		return err
	}
	banner, err := exec.CommandContext(ctx, "java", "--version").Output()
	if err != nil {
		return fmt.Errorf("java --version: %w", err)
	}
	var vendor string
	var release int
	if _, err := fmt.Sscanf(string(banner), "%s %d", &vendor, &release); err != nil {
		return fmt.Errorf("java --version printed %q: %w", banner, err)
	}
	if release < minJavaRelease {
		return fmt.Errorf("found Java %d", release)
	}
	return nil
}

// javaProgram is a main class and what its JVM needs.
type javaProgram struct {
	class     string
	classpath string
	flags     []string
}

// compileJava builds the embedded file java/<class>.java against classpath, unless that is cached.
func compileJava(ctx context.Context, class, classpath string) (javaProgram, error) {
	source, err := javaSources.ReadFile("java/" + class + ".java")
	if err != nil {
		return javaProgram{}, err
	}
	classes, err := cached(ctx, class, classpath+string(source), func(dir string) error {
		file := filepath.Join(dir, class+".java")
		if err := os.WriteFile(file, source, 0o644); err != nil {
			return err
		}
		return runTool(ctx, "javac", "--release", strconv.Itoa(minJavaRelease), "-proc:none", "-cp", classpath, "-d", dir, file)
	})
	if err != nil {
		return javaProgram{}, fmt.Errorf("compile %s: %w", class, err)
	}
	return javaProgram{class, classes + string(os.PathListSeparator) + classpath, quickStartFlags}, nil
}

// commandLine returns the arguments for java.
func (p javaProgram) commandLine(args ...string) []string {
	return slices.Concat(commonFlags, p.flags, []string{"-cp", p.classpath, p.class}, args)
}

// output runs the program on input and returns its standard output.
func (p javaProgram) output(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "java", p.commandLine(args...)...)
	cmd.Stdin, cmd.Stdout = bytes.NewReader(input), &output
	if err := run(ctx, cmd); err != nil {
		return nil, err
	}
	return output.Bytes(), nil
}
