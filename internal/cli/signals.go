package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// echoWindow is how soon a second signal is taken for the first again:
	// timeout(1) and others signal both the process and its group.
	echoWindow = 50 * time.Millisecond
	// farewellTime bounds the last words, since standard error may be blocked.
	farewellTime = 200 * time.Millisecond
)

// signalled is the cause of a context that a signal ended.
type signalled struct{ signal os.Signal }

func (s signalled) Error() string { return fmt.Sprintf("stopped by a signal (%v)", s.signal) }

// drainOnSignal returns a context that ends at the first Ctrl-C or SIGTERM, when
// draining is called. At the second it calls leaving and ends the process.
func drainOnSignal(draining, leaving func()) context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		first := <-signals
		at := time.Now()
		cancel(signalled{first})
		go draining()
		second := <-signals
		for second == first && time.Since(at) < echoWindow {
			second = <-signals
		}
		exit := func() { os.Exit(codeOfSignal(second)) }
		time.AfterFunc(farewellTime, exit)
		leaving()
		exit()
	}()
	return ctx
}
