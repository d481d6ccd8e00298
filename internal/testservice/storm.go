package testservice

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// JavaProgram is a program that runs a system, such as Storm, inside its own JVM.
// It answers each line of JSON on stdin with one on stdout, and logs to stderr.
type JavaProgram struct {
	// System names its jars, as for [Java].
	System string
	// Sources has its .java files at the top, and anything else for its class path.
	Sources fs.FS
	Main    string
	// Options are for the JVM.
	Options []string
}

// JVM is a running [JavaProgram].
type JVM struct {
	process  *process
	dir      string
	requests io.WriteCloser
	replies  *os.File
	decoder  *json.Decoder
}

// StartJVM compiles a program and starts it. Storm's and Flink's local clusters
// listen on every interface, so it runs in a network namespace that has only
// loopback. Where there can be none, the error wraps [ErrNotInstalled].
func StartJVM(program JavaProgram) (_ *JVM, err error) {
	java, jars, err := Java(program.System)
	if err != nil {
		return nil, err
	}
	isolate, err := loopbackOnly()
	if err != nil {
		return nil, err
	}
	j := &JVM{}
	if j.dir, err = os.MkdirTemp("", "gale-"+program.System+"-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(j.dir))
		}
	}()
	classes := filepath.Join(j.dir, "classes")
	if err := compileJava(program.Sources, jars, classes); err != nil {
		return nil, err
	}
	cmd := exec.Command(isolate[0], slices.Concat(isolate[1:], []string{java}, program.Options,
		[]string{"-Djava.io.tmpdir=" + j.dir, "-cp", classes + string(filepath.ListSeparator) + jars, program.Main})...)
	if err := j.start(cmd); err != nil {
		return nil, err
	}
	return j, nil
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

func compileJava(sources fs.FS, jars, into string) error {
	javac, err := exec.LookPath("javac")
	if err != nil {
		return NotInstalled("javac")
	}
	if err := os.CopyFS(into, sources); err != nil {
		return err
	}
	files, err := fs.Glob(sources, "*.java")
	if err != nil {
		return err
	}
	cmd := exec.Command(javac, append([]string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-encoding", "UTF-8", "-cp", jars}, files...)...)
	cmd.Dir = into
	return runTool(cmd)
}

func (j *JVM) start(cmd *exec.Cmd) (err error) {
	log, err := os.Create(filepath.Join(j.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	if j.requests, err = cmd.StdinPipe(); err != nil {
		return err
	}
	var stdout *os.File
	if j.replies, stdout, err = os.Pipe(); err != nil {
		return err
	}
	defer stdout.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, j.decoder = j.dir, stdout, log, json.NewDecoder(j.replies)
	if j.process, err = startProcess(cmd, os.Kill); err != nil {
		j.replies.Close()
	}
	return err
}

// Call sends a request and waits for the reply. After an error the JVM is of no more use.
func (j *JVM) Call(request, reply any, patience time.Duration) error {
	err := errors.Join(j.replies.SetReadDeadline(time.Now().Add(patience)), json.NewEncoder(j.requests).Encode(request))
	if err == nil {
		err = j.decoder.Decode(reply)
	}
	if err != nil {
		const shown = 32 << 10
		log := j.Log()
		return fmt.Errorf("testservice: no reply from the JVM: %w; its log ends:\n%s", err, log[max(len(log)-shown, 0):])
	}
	return nil
}

// Log returns what the program has written to stderr.
func (j *JVM) Log() []byte {
	log, _ := os.ReadFile(filepath.Join(j.dir, "log")) // gone once the JVM is closed
	return log
}

// Pid returns the JVM's process id.
func (j *JVM) Pid() int { return j.process.Pid }

// Close ends the JVM and removes its files.
func (j *JVM) Close() error {
	j.process.end(os.Kill)
	return errors.Join(j.replies.Close(), os.RemoveAll(j.dir))
}
