package testservice

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// JavaProgram is a program that runs a system, such as Storm, inside its own JVM.
type JavaProgram struct {
	// System names its jars, as for [Java].
	System string
	// Sources have its .java files at the top, and anything else for its class path.
	Sources []fs.FS
	Main    string
	// Client says that it opens no port. Storm's and Flink's local clusters listen
	// on every interface, so any other runs in a network namespace that has only loopback.
	Client bool
}

// Compile compiles the program into dir. The function returned gives the command
// that runs it with some JVM options, for [StartResponder]. If Java, the jars or
// the namespace cannot be had, the error wraps [ErrNotInstalled].
func (p JavaProgram) Compile(dir string) (command func(options ...string) []string, err error) {
	java, jars, err := Java(p.System)
	if err != nil {
		return nil, err
	}
	var isolate []string
	if !p.Client {
		if isolate, err = loopbackOnly(); err != nil {
			return nil, err
		}
	}
	if err := compileJava(p.Sources, jars, dir); err != nil {
		return nil, err
	}
	rest := []string{"-Djava.io.tmpdir=" + dir, "-XX:-UsePerfData", "-cp", dir + string(filepath.ListSeparator) + jars, p.Main}
	return func(options ...string) []string { return slices.Concat(isolate, []string{java}, options, rest) }, nil
}

// loopbackOnly returns the start of a command that runs the rest with no network but loopback.
func loopbackOnly() ([]string, error) {
	if runtime.GOOS != "linux" {
		return nil, NotInstalled("a network namespace (Linux only)")
	}
	command := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		command = append(command, "--map-root-user")
	}
	command = append(command, "sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"`, "sh")
	if err := runTool(exec.Command(command[0], append(command[1:], "true")...)); err != nil {
		return nil, fmt.Errorf("%w: %w", NotInstalled("a network namespace (unshare and iproute2)"), err)
	}
	return command, nil
}

func compileJava(sources []fs.FS, jars, into string) error {
	javac, err := exec.LookPath("javac")
	if err != nil {
		return NotInstalled("javac")
	}
	for _, folder := range sources {
		if err := os.CopyFS(into, folder); err != nil {
			return err
		}
	}
	files, err := fs.Glob(os.DirFS(into), "*.java")
	if err != nil {
		return err
	}
	cmd := exec.Command(javac, append([]string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-encoding", "UTF-8", "-cp", jars}, files...)...)
	cmd.Dir = into
	return runTool(cmd)
}
