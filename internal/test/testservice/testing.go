package testservice

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"testing"
)

// Require ends the test unless err is nil. It skips if err wraps
// [ErrNotInstalled] and GALE_REQUIRE_SERVICES is not 1, and otherwise fails.
func Require(tb testing.TB, err error) {
	tb.Helper()
	switch {
	case err == nil:
	case errors.Is(err, ErrNotInstalled) && os.Getenv("GALE_REQUIRE_SERVICES") != "1":
		tb.Skip(err)
	default:
		tb.Fatal(err)
	}
}

// Own starts a server for this test alone, and closes it when the test ends.
func Own[S io.Closer](tb testing.TB, start func(Config) (S, error), config Config) S {
	tb.Helper()
	server, err := start(config)
	Require(tb, err)
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	return server
}

var shared struct {
	sync.Mutex
	servers map[sharedKey]func() (io.Closer, error) // nil outside Main
}

type sharedKey struct {
	kind   reflect.Type
	config Config
}

// Shared returns the package's one server of this kind and config, starting it
// on first use. Tests must leave it running. The package's TestMain must call
// [Main].
func Shared[S io.Closer](tb testing.TB, start func(Config) (S, error), config Config) S {
	tb.Helper()
	key := sharedKey{reflect.TypeFor[S](), config}
	shared.Lock()
	if shared.servers != nil && shared.servers[key] == nil {
		shared.servers[key] = sync.OnceValues(func() (io.Closer, error) { return start(config) })
	}
	get := shared.servers[key]
	shared.Unlock()
	if get == nil {
		tb.Fatal("testservice: Shared needs a TestMain that calls testservice.Main")
	}
	server, err := get()
	Require(tb, err)
	return server.(S)
}

// Main runs the tests, closes the shared servers and exits. It takes a
// *testing.M, or anything that wraps one.
func Main(m interface{ Run() int }) {
	shared.servers = make(map[sharedKey]func() (io.Closer, error))
	code := m.Run()
	for _, get := range shared.servers {
		if server, err := get(); err == nil {
			if err := server.Close(); err != nil {
				fmt.Fprintln(os.Stderr, "testservice:", err)
				code = max(code, 1)
			}
		}
	}
	os.Exit(code)
}
