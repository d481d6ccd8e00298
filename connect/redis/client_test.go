package redis

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

// topologies has each component of the package by itself, or with one that cannot fail.
func topologies(url string, options ...Option) map[string]*gale.Topology {
	options = append(options, ReadToEnd())
	all := map[string]*gale.Topology{"spout": newReading(url, "s", options...).Topology}
	for _, name := range []string{"source", "sink", "committer"} {
		all[name] = gale.New(name, quiet)
	}
	read := txn.AddSpout(all["source"], "in", txn.NewMemoryStore(), Source(url, []string{"s"}, number, options...))
	gale.AddBasicBolt(all["source"], "out", read.Shuffle(), gale.Func(discard))
	plain := gale.AddSpout(all["sink"], "in", galetest.NewFeed(1).Spout)
	gale.AddBolt(all["sink"], "out", plain.Shuffle(), Sink(url, countInto(""), options...))
	batched := txn.AddSpout(all["committer"], "in", txn.NewMemoryStore(), txn.FromSlice([]int{2}))
	txn.AddCommitter(all["committer"], "out", batched.Shuffle(), Committer(url, countInto(""), options...))
	return all
}

func wantRefused(t *testing.T, words, url string, options ...Option) {
	t.Helper()
	for name, topology := range topologies(url, options...) {
		err := run(t, topology)
		if wantError(t, err, words); strings.Contains(err.Error(), "s3cr") || errors.Is(err, gale.ErrOutage) {
			t.Fatalf("%s: %v has the password, or is an outage", name, err)
		}
	}
}

func TestTLSAndLogin(t *testing.T) {
	t.Parallel()
	const password = "s3cr/t#?@"
	s := ownServer(t, testservice.Config{TLS: true, Password: password})
	trust, bare := TLS(s.Certificate.ClientConfig()), "rediss://"+s.Addr
	// The rights that docs/redis.md lists.
	s.do("ACL", "SETUSER", "least", "on", ">s3cr2", "~s", "~sum", "~times", "~gale:commit:*",
		"+@stream", "+@hash", "+get", "+set", "+del", "+type", "+exists", "+eval", "+evalsha", "+select")
	for _, c := range []struct {
		url   string
		login Option
	}{
		{s.URL(), Login("", "")},
		{"rediss://" + url.UserPassword("", password).String() + "@" + s.Addr, Login("", "")},
		{"redis://" + s.Addr + "/0", Login("least", "s3cr2")},
	} {
		s.do("FLUSHALL")
		s.fill("s", 0, 3)
		for name, topology := range topologies(c.url, trust, c.login) {
			if err := run(t, topology); err != nil || topology.Stats().Component("in").Emitted == 0 {
				t.Fatalf("%s emitted %d: %v", name, topology.Stats().Component("in").Emitted, err)
			}
		}
		s.want("3", "GET", "sum")
	}
	wantRefused(t, "refused the login", bare, trust)
	wantRefused(t, "refused the login", bare, trust, Login(testservice.User, "s3cr-wrong"))
	wantRefused(t, "refused the login", bare, trust, Login("nobody", password))
	wantRefused(t, "authority", s.URL())
	wantRefused(t, "rediss://", strings.Replace(s.URL(), "rediss", "redis", 1))
	wantRefused(t, "DB index", s.URL()+"/99", trust)
	s.Stop()
	wantRefused(t, "check the address", s.URL(), trust)
}

func TestBadURLIsNotQuoted(t *testing.T) {
	for _, raw := range []string{
		"", "s3cr:6379", "http://:s3cr@h", "redis://:s3cr@", "redis://:s3cr/et@h", "redis://u:123/s3cr@h", "redis://u:123#s3cr@h",
		"redis://:s3cr%zz@h", "redis://h?password=s3cr", "redis://s3cr@h", "redis://:s3cr@h/-1",
	} {
		if _, err := parseURL(raw, settings{}); err == nil || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%q gave %v", raw, err)
		}
	}
}

func TestUnsuitableServers(t *testing.T) {
	for words, hello := range map[string][]any{
		"Cluster":      {"version", "7.0.15", "mode", "cluster", "role", "master"},
		"Sentinel":     {"version", "7.0.15", "mode", "sentinel"},
		"replica":      {"version", "7.0.15", "mode", "standalone", "role", "replica"},
		"7.0 or later": {"version", "6.2.6", "mode", "standalone", "role", "master"},
	} {
		wantError(t, checkServer(hello), words)
	}
}

func TestBadSettings(t *testing.T) {
	s := sharedServer(t)
	_, err := Spout[int](s.URL(), "", []string{"a", "a", ""}, nil, ClaimAfter(0))(gale.Task{})
	for _, words := range []string{"named twice", "name is empty", "no decoder", "group has no name", "ClaimAfter"} {
		wantError(t, err, words)
	}
	s.do("SET", s.key("text"), "x")
	wantError(t, run(t, newReading(s.URL(), s.key("text")).Topology), "holds a string")
	wantError(t, run(t, newReading(s.URL(), s.key("typo"), ReadToEnd()).Topology), "does not exist")
}

func FuzzParseURL(f *testing.F) {
	f.Add("redis://user:", "@host:6379/0")
	f.Add("rediss://[::1]/", "?x")
	f.Fuzz(func(t *testing.T, before, after string) {
		options, err := parseURL(before+"s3cr"+after, settings{})
		if err != nil && strings.Contains(err.Error(), "s3cr") || err == nil && (options.DB < 0 || strings.Contains(options.Addr, "@")) {
			t.Fatalf("got %v, %v", options, err)
		}
	})
}

func TestPasswordNeedsTLSOffLoopback(t *testing.T) {
	for url, refused := range map[string]bool{
		"redis://:s3cr@db.invalid": true, "redis://:s3cr@192.0.2.1": true, "redis://:s3cr@localhost.invalid": true,
		"rediss://:s3cr@db.invalid": false, "redis://db.invalid": false, "redis://:s3cr@localhost": false, "redis://:s3cr@[::1]": false,
	} {
		if _, err := parseURL(url, settings{}); (err != nil) != refused || refused && !strings.Contains(err.Error(), "AllowCleartext") {
			t.Errorf("%s gave %v", url, err)
		}
		if _, err := parseURL(url, newSettings([]Option{AllowCleartext()})); err != nil {
			t.Errorf("%s gave %v, though that is allowed", url, err)
		}
	}
}
