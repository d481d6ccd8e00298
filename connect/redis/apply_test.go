package redis

import (
	"errors"
	"math"
	"math/big"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/testservice"
)

// applier runs the script as a committer would.
type applier struct {
	*server
	client *client
}

func newApplier(s *server, options ...Option) applier {
	c, err := connect(gale.Task{}, s.URL(), newSettings(options))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = c.Close() })
	return applier{s, c}
}

func (a applier) at(txID, attempt int64) marker {
	return marker{key: markerPrefix + a.prefix, lineage: "first", txID: txID, attempt: attempt}
}

func (m marker) on(partition string) marker { m.partition = partition; return m }

func (a applier) try(m marker, update func(*Changes)) error {
	var changes Changes
	if err := collect(&changes, func(_ int, c *Changes) error { update(c); return nil }, 0); err != nil {
		return err
	}
	total := newTally()
	if err := total.add(changes.list...); err != nil {
		return err
	}
	_, err := a.client.apply(a.t.Context(), total.changes(), m, modeWrite)
	return err
}

func (a applier) must(m marker, update func(*Changes)) {
	a.t.Helper()
	if err := a.try(m, update); err != nil {
		a.t.Fatal(err)
	}
}

func (a applier) add(n int64) func(*Changes) { return func(c *Changes) { c.Add(a.key("n"), n) } }

// refuses checks that the change is refused for good, and that neither the marker nor other keys are touched.
func (a applier) refuses(m marker, words string, update func(*Changes)) {
	a.t.Helper()
	before := a.do("DUMP", m.key)
	err := a.try(m, func(c *Changes) {
		for i := range 50 {
			c.AddField(a.key("bystander"), strconv.Itoa(i), 1)
		}
		update(c)
	})
	if wantError(a.t, err, words); !errors.Is(err, gale.ErrPermanent) {
		a.t.Fatalf("%v is not permanent", err)
	}
	a.want(int64(0), "EXISTS", a.key("bystander"))
	a.want(before, "DUMP", m.key)
}

func TestSumsAreCheckedInt64(t *testing.T) {
	a := newApplier(sharedServer(t))
	edges := []int64{math.MinInt64, math.MaxInt64, 0, 1, -1, 1e9, -1e9, 1e9 - 1, 1<<53 + 1, math.MaxInt64 - 1e9}
	values := rapid.OneOf(rapid.Int64(), rapid.SampledFrom(edges))
	check := func(fatalf func(string, ...any), x, y int64) {
		a.do("DEL", a.at(1, 1).key)
		a.do("SET", a.key("n"), x)
		sum, err := new(big.Int).Add(big.NewInt(x), big.NewInt(y)), a.try(a.at(1, 1), a.add(y))
		if (err == nil) != sum.IsInt64() || err == nil && a.do("GET", a.key("n")) != sum.String() {
			fatalf("%d + %d gave %v, %v", x, y, a.do("GET", a.key("n")), err)
		}
		a.must(a.at(1, 2), func(*Changes) {})
		if got := a.do("GET", a.key("n")); got != strconv.FormatInt(x, 10) {
			fatalf("undoing %d + %d gave %v", x, y, got)
		}
		if err := newTally().add(change{effect: effect{n: x}}, change{effect: effect{n: y}}); (err == nil) != sum.IsInt64() {
			fatalf("tallying %d + %d gave %v", x, y, err)
		}
	}
	for _, x := range edges {
		for _, y := range edges {
			check(t.Fatalf, x, y)
		}
	}
	rapid.Check(t, func(t *rapid.T) { check(t.Fatalf, values.Draw(t, "x"), values.Draw(t, "y")) })
}

func TestBadChangeWritesNothing(t *testing.T) {
	a := newApplier(sharedServer(t))
	a.do("RPUSH", a.key("list"), "x")
	a.do("SET", a.key("n"), math.MaxInt64)
	m := a.at(1, 1)
	a.refuses(m, "overflow", a.add(1))
	a.refuses(m, "is not a counter", func(c *Changes) { c.Add(a.key("list"), 1) })
	a.refuses(m, "is not a hash", func(c *Changes) { c.SetField(a.key("list"), "f", "v") })
	a.refuses(m, "both as a counter and as a hash", func(c *Changes) { c.Add(a.key("new"), 1); c.AddField(a.key("new"), "", 1) })
	a.refuses(m, "both set and added to", func(c *Changes) { c.SetField(a.key("new"), "f", "1"); c.AddField(a.key("new"), "f", 1) })
	a.refuses(m, "reserved", func(c *Changes) { c.AddField(m.key, "version", 1) })
	for _, text := range []string{"1.5", "", " 1", "01", "-0", "1e3", "0x10", "99999999999999999999"} {
		a.do("SET", a.key("n"), text)
		a.refuses(m, "does not hold an integer", a.add(1))
	}
}

func TestServerRefusalWritesNothing(t *testing.T) {
	t.Parallel()
	s := ownServer(t, testservice.Config{})
	s.do("ACL", "SETUSER", "limited", "on", ">pw", "~*", "+@all", "-set")
	a := newApplier(s, Login("limited", "pw"))
	update := func(c *Changes) {
		for i := range 50 {
			c.AddField("hash", strconv.Itoa(i), 1)
		}
		c.Add("n", 1)
	}
	wantError(t, a.try(a.at(1, 1), update), "may not run SET")
	s.want(int64(0), "DBSIZE")

	s.do("ACL", "SETUSER", "limited", "+set")
	s.do("CONFIG", "SET", "maxmemory", 1)
	if err := a.try(a.at(1, 1), update); !errors.Is(err, gale.ErrOutage) {
		t.Fatalf("a full server gave %v, want an outage", err)
	}
	s.want(int64(0), "DBSIZE")
}

func TestReplayTakesThePlaceOfTheAttemptBefore(t *testing.T) {
	a := newApplier(sharedServer(t))
	hash, odd := a.key("h"), a.key("\xff\x00\"\\/é")
	a.must(a.at(1, 1), func(c *Changes) { c.Add(a.key("n"), 1); c.SetField(hash, "kept", "old") })
	a.do("EXPIRE", a.key("n"), 1000)
	a.must(a.at(2, 1), func(c *Changes) {
		c.Add(a.key("n"), 10)
		c.Add(odd, 5)
		c.AddField(hash, odd, 7)
		c.SetField(hash, "kept", "\xfe")
		c.SetField(hash, "", "new")
	})
	a.want("\xfe", "HGET", hash, "kept")
	a.want("5", "GET", odd)
	for range 2 {
		a.must(a.at(2, 2), a.add(100))
		a.want("101", "GET", a.key("n"))
		a.want(int64(0), "EXISTS", odd)
		a.want(int64(1), "HLEN", hash)
		a.want("old", "HGET", hash, "kept")
	}
	if a.do("TTL", a.key("n")).(int64) < 0 {
		t.Fatal("the counter lost its expiry")
	}
}

func TestUndoPassesOverWhatHasExpired(t *testing.T) {
	a := newApplier(sharedServer(t))
	update := func(c *Changes) { c.Add(a.key("n"), 5); c.AddField(a.key("h"), "f", 5) }
	a.must(a.at(1, 1), update)
	a.must(a.at(2, 1), update)
	a.do("PEXPIREAT", a.key("n"), 1)
	a.do("PEXPIREAT", a.key("h"), 1)
	a.must(a.at(2, 2), func(*Changes) {})
	a.want(int64(0), "EXISTS", a.key("n"), a.key("h"))
}

// Only HINCRBY keeps a field's expiry, which servers have from 7.4 on.
func TestSumsKeepAFieldsExpiry(t *testing.T) {
	a := newApplier(sharedServer(t))
	a.do("ACL", "SETUSER", "adder", "on", ">pw", "~*", "+@all", "-hset", "(+hset ~gale:commit:*)")
	a.do("HSET", a.key("h"), "f", -1)
	expiring := a.admin.Do(t.Context(), "HEXPIRE", a.key("h"), 1000, "FIELDS", 1, "f").Err() == nil
	a = newApplier(a.server, Login("adder", "pw"))
	for attempt, n := range []int64{math.MinInt64 + 1, 7} {
		a.must(a.at(1, int64(attempt)), func(c *Changes) { c.AddField(a.key("h"), "f", n) })
	}
	a.want("6", "HGET", a.key("h"), "f")
	if expiring && a.do("HTTL", a.key("h"), "FIELDS", 1, "f").([]any)[0].(int64) < 0 {
		t.Fatal("the field lost its expiry")
	}
}

func TestLanesShareKeys(t *testing.T) {
	a := newApplier(sharedServer(t))
	a.must(a.at(1, 1).on("p0"), a.add(1))
	a.must(a.at(1, 1).on("p1"), a.add(10))
	a.must(a.at(2, 1).on("p1"), a.add(100))
	a.must(a.at(1, 2).on("p0"), a.add(1000))
	a.want("1110", "GET", a.key("n"))
	a.refuses(a.at(1, 1), "between one lane and a lane per partition", a.add(1))

	a.do("DEL", a.at(1, 1).key)
	a.must(a.at(1, 1), a.add(1))
	a.refuses(a.at(1, 1).on("p0"), "between one lane and a lane per partition", a.add(1))
}

func TestMarkerShowsWhatWasLost(t *testing.T) {
	a := newApplier(sharedServer(t))
	a.refuses(a.at(2, 1), "no record of the batches before", a.add(1))
	a.must(a.at(1, 1), a.add(1))
	a.must(a.at(2, 5), a.add(1))
	a.refuses(a.at(2, 4), "another run has taken over", a.add(1))
	a.refuses(a.at(1, 9), "older backup", a.add(1))
	a.refuses(a.at(4, 5), "lost recent writes", a.add(1))
	reset := a.at(1, 1)
	reset.lineage = "second"
	a.refuses(reset, "lost or reset", a.add(1))

	a.do("HSET", a.at(1, 1).key, "lane:", "accept")
	a.must(a.at(4, 5), a.add(1))
	a.must(a.at(4, 6), a.add(1))
	a.want("3", "GET", a.key("n"))
}

func TestMarkerFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/marker-v1.tsv")
	if err != nil {
		t.Fatal(err)
	}
	a := newApplier(sharedServer(t))
	m := marker{key: markerPrefix + "fixture", lineage: "first", txID: 1, attempt: 1000001}
	fields := map[string]string{}
	for line := range strings.Lines(string(fixture)) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		fields[field] = value
	}
	load := func() {
		a.do("DEL", m.key, "fixture-hash")
		a.do("SET", "fixture-counter", 12)
		a.do("HSET", "fixture-hash", "sum", -3, "last", "new")
		for field, value := range fields {
			a.do("HSET", m.key, field, value)
		}
	}

	load()
	a.must(m, func(*Changes) {})
	a.want("7", "GET", "fixture-counter")
	a.want(int64(1), "HLEN", "fixture-hash")
	a.want("old", "HGET", "fixture-hash", "last")
	a.want(fields["lane:"], "HGET", m.key, "lane:")
	a.want(fields["version"], "HGET", m.key, "version")

	for _, c := range [][3]string{
		{"version", "2", `format version "2"`},
		{"lane:", "{", "damaged"},
		{"lane:", `{"txid":1}`, "damaged"},
		{"undo:", "7", "damaged"},
		{"undo:", `[["add","k",false,"x",true]]`, "damaged"},
		{"undo:", `[["add","k",{},"1",true]]`, "damaged"},
		{"undo:", `[["set","fixture-hash","last","new",{}]]`, "damaged"},
	} {
		load()
		a.do("HSET", m.key, c[0], c[1])
		a.refuses(m, c[2], a.add(1))
	}
}
