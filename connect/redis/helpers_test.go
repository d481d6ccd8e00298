package redis

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/testservice"
)

func TestMain(m *testing.M) {
	if kind := os.Getenv(childJob); kind != "" {
		run, _ := strconv.Atoi(os.Args[3])
		log.Fatal(runChild(kind, os.Args[1], os.Args[2], run))
	}
	testservice.Main(m)
}

var quiet = gale.Logger(slog.New(slog.DiscardHandler))

// server is a Redis with a client for the test, and a prefix that keeps its keys apart.
type server struct {
	*testservice.Redis
	t      testing.TB
	admin  *goredis.Client
	prefix string
}

var prefixes atomic.Int64

func sharedServer(t testing.TB) *server {
	return wrap(t, testservice.Shared(t, testservice.StartRedis, testservice.Config{}))
}

func ownServer(t testing.TB, config testservice.Config) *server {
	return wrap(t, testservice.Own(t, testservice.StartRedis, config))
}

func wrap(t testing.TB, r *testservice.Redis) *server {
	options, err := goredis.ParseURL(r.URL())
	if err != nil {
		t.Fatal(err)
	}
	if options.Protocol, options.ReadTimeout = 2, time.Minute; r.Certificate != nil {
		options.TLSConfig = r.Certificate.ClientConfig()
	}
	s := &server{Redis: r, t: t, admin: goredis.NewClient(options), prefix: "t" + strconv.FormatInt(prefixes.Add(1), 10) + "-"}
	t.Cleanup(func() { _ = s.admin.Close() })
	return s
}

func (s *server) key(name string) string { return s.prefix + name }

func (s *server) do(command ...any) any {
	s.t.Helper()
	reply, err := s.admin.Do(context.Background(), command...).Result()
	if err != nil && !strings.Contains(err.Error(), "redis: nil") {
		s.t.Fatalf("%v: %v", command, err)
	}
	return reply
}

func (s *server) want(want any, command ...any) {
	s.t.Helper()
	if got := s.do(command...); got != want {
		s.t.Fatalf("%v = %v, want %v", command, got, want)
	}
}

func idOf(record int) string { return strconv.Itoa(record+1) + "-0" }

// fill adds the records from up to to, each with its number in the field "n".
func (s *server) fill(stream string, from, to int) string {
	s.t.Helper()
	pipe := s.admin.Pipeline()
	for n := from; n < to; n++ {
		pipe.Do(context.Background(), "XADD", stream, idOf(n), "n", n)
	}
	if _, err := pipe.Exec(context.Background()); err != nil {
		s.t.Fatal(err)
	}
	return stream
}

func (s *server) pending(stream string) int64 {
	return s.do("XPENDING", stream, "g").([]any)[0].(int64)
}

func number(e Entry) (int, error) { return strconv.Atoi(e.Fields["n"]) }

func numbers(from, to int) (all []int) {
	for n := from; n < to; n++ {
		all = append(all, n)
	}
	return all
}

func until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

func wantLost(t testing.TB, err error, words string) {
	t.Helper()
	if wantError(t, err, words); !errors.Is(err, ErrLost) || !strings.Contains(err.Error(), "AllowLoss") {
		t.Fatalf("%v is not ErrLost, or names no way on", err)
	}
}

func wantReported(t testing.TB, stats gale.ComponentStats, words string) {
	t.Helper()
	for _, e := range stats.Errors {
		if strings.Contains(e.Message, words) {
			return
		}
	}
	t.Fatalf("reported %v, want an error with %q", stats.Errors, words)
}

func run(t testing.TB, topology *gale.Topology) error {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	return topology.Run(ctx)
}

// proxy stands between a component and the server, and spoils the exchange.
type proxy struct {
	url     string
	loading atomic.Bool            // answer as a server does that is loading its data
	silent  atomic.Bool            // pass no requests on
	cutAt   atomic.Pointer[string] // hang up, once, in place of a reply with this text
}

func newProxy(s *server) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	p := &proxy{url: "redis://" + listener.Addr().String()}
	var copiers sync.WaitGroup
	s.t.Cleanup(func() { _ = listener.Close(); copiers.Wait() })
	copiers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", s.Addr)
			if err != nil {
				_ = client.Close()
				continue
			}
			hangUp := func() { _, _ = client.Close(), upstream.Close() }
			context.AfterFunc(s.t.Context(), hangUp)
			copiers.Go(func() { defer hangUp(); _, _ = io.Copy(p.requests(client, upstream), client) })
			copiers.Go(func() { defer hangUp(); _, _ = io.Copy(p.replies(client), upstream) })
		}
	})
	return p
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func (p *proxy) requests(client, upstream net.Conn) writerFunc {
	return func(b []byte) (int, error) {
		for p.silent.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		if p.loading.Load() && !bytes.Contains(bytes.ToUpper(b), []byte("HELLO")) {
			_, err := io.WriteString(client, "-LOADING Redis is loading the dataset in memory\r\n")
			return len(b), err
		}
		return upstream.Write(b)
	}
}

func (p *proxy) replies(client net.Conn) writerFunc {
	return func(b []byte) (int, error) {
		if text := p.cutAt.Load(); text != nil && bytes.Contains(b, []byte(*text)) && p.cutAt.CompareAndSwap(text, nil) {
			return 0, io.ErrClosedPipe
		}
		return client.Write(b)
	}
}
