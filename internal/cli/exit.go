package cli

import (
	"fmt"
	"os"
	"syscall"
)

const (
	exitOK          = 0
	exitFailure     = 1
	exitMistake     = 2
	exitDeadLetters = 3
	exitInterrupted = 130
	exitTerminated  = 143
)

const exitCodesHelp = `Exit codes:
  0    the input ended, or an endless job drained after a signal
  1    the run failed
  2    a mistake on the command line or in the job file; nothing was run
  3    most records became dead letters, or any did with --fail-on-dead-letters;
       or a half-written line was counted, and the results need a rebuild
  130  Ctrl-C came before the input's end, or twice (143 for SIGTERM)
  141  standard output was closed`

// exitError ends the command with a code.
type exitError struct {
	code  int
	cause error // nil if all has been said
}

func (e *exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.cause) }

func failure(err error) error { return withCode(exitFailure, err) }
func mistake(err error) error { return withCode(exitMistake, err) }

func withCode(code int, err error) error {
	if err == nil {
		return nil
	}
	return &exitError{code, err}
}

func codeOfSignal(s os.Signal) int {
	if s == syscall.SIGTERM {
		return exitTerminated
	}
	return exitInterrupted
}
