package job_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
	"github.com/gale/gale/multilang"
)

type numbered struct {
	Word string
	N    int64
}

// serve is the test's program as a subprocess.
func serve(role string) {
	const long gale.Side[string] = "long"
	if role == "spout" {
		_ = multilang.ServeSpout(gale.FromSeq(slices.Values([]numbered{{"né", 1<<53 + 1}, {"longer", 2}})))
		return
	}
	if role == "prices" {
		_ = multilang.ServeSpout(gale.FromSeq(slices.Values([]numbered{{"1,234", 1}})))
		return
	}
	_ = multilang.ServeBasicBolt(gale.Func(func(_ context.Context, in numbered, out *gale.Emitter[numbered]) error {
		if len(in.Word) > 3 {
			long.Emitter(out).Emit(in.Word)
		} else {
			out.Emit(numbered{in.Word, in.N + 2})
		}
		return nil
	}), multilang.Stream(long, "word"))
}

// runUntil runs a job that has no end.
func runUntil(t *testing.T, j *job.Job, done func() bool) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- j.Run(ctx) }()
	kafkatest.Until(t, "the results", func() bool { return len(ended) > 0 || done() })
	stop()
	contains(t, <-ended, context.Canceled.Error())
}

func hasLines(path string, n int) bool {
	text, _ := os.ReadFile(path)
	return strings.Count(string(text), "\n") >= n
}

func TestSubprocesses(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	inFolder(t)
	j, err := load(t, atLeastOnce+`spouts:
  in: {shell: {command: ["${self}"], env: {JOB_TEST_CHILD: spout}, fields: [word, n]}}
  prices: {shell: {command: ["${self}"], env: {JOB_TEST_CHILD: prices}, fields: {word: decimal, n: int}, decimal_mark: ","}}
bolts:
  sort:
    input: in
    shell: {command: ["${self}"], env: {JOB_TEST_CHILD: bolt}, fields: {word: text, n: int}, streams: {long: [word]}}
  priced: {input: prices, file: priced}
  short: {input: sort, file: short}
  long: {input: {from: sort, stream: long}, file: long}
`, job.Set("self", self))
	must(t, err)
	runUntil(t, j, func() bool { return hasLines("short", 1) && hasLines("long", 1) && hasLines("priced", 1) })
	equal(t, sortedLines(t, "priced"), `{"word":1.234,"n":1}`)
	equal(t, sortedLines(t, "short")+sortedLines(t, "long"), `{"word":"né","n":9007199254740995}{"word":"longer"}`)
}

func TestRedis(t *testing.T) {
	url := testservice.Own(t, testservice.StartRedis, testservice.Config{}).URL()
	options, err := goredis.ParseURL(url)
	must(t, err)
	client := goredis.NewClient(options)
	defer client.Close()
	for _, n := range []string{"1", "x", "41"} {
		must(t, client.XAdd(t.Context(), &goredis.XAddArgs{Stream: "s", Values: []string{"k", "a", "n", n}}).Err())
	}
	for i, head := range []string{atLeastOnce, exactlyOnce} {
		inFolder(t)
		for range 2 {
			run(t, strings.Replace(head, "test", fmt.Sprint("test", i), 1)+`dead_letters: dead
spouts:
  in: {redis: {url: "${url}", streams: s, read_to_end: true, fields: {k: text, n: int}}}
bolts:
  sums: {input: in, aggregate: {by: k, sum: n}}
  out: {input: sums, redis: {url: "${url}", key: vars.key, field: k, add: n}}
`, job.Set("url", url), job.Set("key", fmt.Sprint(i)))
		}
		equal(t, client.HGet(t.Context(), fmt.Sprint(i), "a").Val(), "42")
		contains(t, content(t, "dead"), "is not a number")
	}
}

// kafkaInput is kafkaTopic for a job that has files too.
func kafkaInput(t *testing.T) (*kafkatest.Cluster, []job.Option) {
	inFolder(t)
	c, options, _ := kafkaTopic(t)
	return c, options
}

// kafkaTopic makes a topic with two good records and a bad one.
func kafkaTopic(t *testing.T) (*kafkatest.Cluster, []job.Option, string) {
	c, fake := kafkatest.Fake(t)
	topic := c.Topic(2)
	c.Produce(&kgo.Record{Topic: topic, Value: []byte(`{"k":"a"}`)}, &kgo.Record{Topic: topic, Value: []byte("oops")},
		&kgo.Record{Topic: topic, Partition: 1, Value: []byte(`{"k":"a"}`)})
	return c, []job.Option{job.Set("brokers", strings.Join(fake.ListenAddrs(), ",")), job.Set("in", topic)}, topic
}

const fromKafka = `kafka: ${brokers}
spouts:
  in: {kafka: {topics: "${in}", read_to_end: true}}
bolts:
  parsed: {input: in, parse: {format: json, fields: {k: text}}}
`

func TestKafkaToKafka(t *testing.T) {
	t.Parallel()
	for _, head := range []string{atLeastOnce + "dead_letters: {topic: '${dead}'}\n", "name: test\nguarantee: exactly-once\nstate: {topic: state}\n"} {
		c, options, _ := kafkaTopic(t)
		out, dead := c.Topic(1), "test.dead-letters"
		if strings.Contains(head, "${dead}") {
			dead = c.Topic(1)
			options = append(options, job.Set("dead", dead))
		}
		j := run(t, head+fromKafka+`  out: {input: parsed, kafka: {topic: "${out}", key: k}}`, append(options, job.Set("out", out))...)
		must(t, j.Run(t.Context()))
		got := ""
		for _, r := range append(c.Records(out), c.Records(dead)...) {
			got += string(r.Key) + string(r.Value)
		}
		equal(t, got, `a{"k":"a"}a{"k":"a"}oops`)
	}
}

func TestClusterAtLeastOnce(t *testing.T) {
	_, options := kafkaInput(t)
	j, err := load(t, atLeastOnce+"cluster: {partitions: 2}\n"+fromKafka+"  out: {input: {from: parsed, by: k}, file: out}", options...)
	must(t, err)
	contains(t, j.Plan(), "out/send")
	runUntil(t, j, func() bool { return hasLines("out", 2) && hasLines("test.dead.jsonl", 1) })
	equal(t, sortedLines(t, "out"), `{"k":"a"}; {"k":"a"}`)
}

func TestClusterExactlyOnce(t *testing.T) {
	t.Parallel()
	server := testservice.Shared(t, testservice.StartPostgres, testservice.Config{})
	for _, cluster := range []string{"{}", "{cross: counts, partitions: 2}"} {
		t.Run(cluster, func(t *testing.T) {
			t.Parallel()
			c, options, topic := kafkaTopic(t)
			options = append(options, job.Set("db", server.Database(t)))
			text := "name: test\nguarantee: exactly-once\nstate: ${db}\ncluster: " + cluster + "\n" + strings.Replace(fromKafka, ", read_to_end: true", "", 1) + `
  counts: {input: {from: parsed, by: k}, aggregate: {by: k, count: n}}
  save: {input: counts, sql: t}`
			j, err := load(t, text, options...)
			must(t, err)
			db, err := j.OpenDatabase(t.Context())
			must(t, err)
			defer db.Close()
			counted := func(records, letters int) func() bool {
				return func() (done bool) { // the query fails until the tables are there
					_ = db.SQL().QueryRow("SELECT sum(n) >= $1 AND (SELECT count(*) FROM dead_letters) = $2 FROM t", records, letters).Scan(&done)
					return done
				}
			}
			runUntil(t, j, counted(2, 1))
			equal(t, rowsOf(t, db, "SELECT k, n, value FROM t, dead_letters"), "a 2 oops")

			j, err = load(t, strings.Replace(text, "format: json,", `format: regex, pattern: '(?P<k>\w+)',`, 1), options...)
			must(t, err)
			c.Produce(&kgo.Record{Topic: topic, Value: []byte("later")})
			runUntil(t, j, counted(4, 0))
			equal(t, rowsOf(t, db, "SELECT * FROM t"), "a 2; later 1; oops 1")
		})
	}
}
