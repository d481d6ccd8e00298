package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/txn"
)

// exampleBrokers stands in for a real cluster. It has the topics "lines", with these, and "counts".
func exampleBrokers(lines ...string) (connection kafka.Connection, stop func()) {
	brokers := kfake.MustCluster(kfake.SeedTopics(1, "lines", "counts"))
	connection = kafka.Connection{Brokers: brokers.ListenAddrs()}
	t := gale.New("fill")
	gale.AddBolt(t, "write", gale.AddSpout(t, "lines", gale.FromSeq(slices.Values(lines))).Shuffle(),
		kafka.Sink(connection, "lines", func(line string) (kafka.Record, error) { return kafka.Record{Value: []byte(line)}, nil }))
	check(t.Run(context.Background()))
	return connection, brokers.Close
}

// check lets a clean stop pass.
func check(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

var quiet = gale.Logger(slog.New(slog.DiscardHandler))

func split(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

// However many copies of this program run, each word is counted by one task.
func ExampleRun() {
	connection, stopBrokers := exampleBrokers("to be or not to be")
	defer stopBrokers()
	ctx, stop := context.WithCancel(context.Background()) // a real worker stops on SIGTERM
	defer stop()

	t := gale.New("words", quiet)
	lines := gale.AddSpout(t, "lines", kafka.Spout(connection, "words", []string{"lines"}, kafka.Text))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
	counts, total := map[string]int{}, 0
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), each(func(word string) error {
		counts[word]++
		if total++; total == 6 {
			stop()
		}
		return nil
	}))
	check(cluster.Run(ctx, t, connection, "words", cluster.SessionTimeout(10*time.Second)))
	fmt.Println(counts)
	// Output: map[be:2 not:1 or:1 to:2]
}

func ExamplePlan() {
	connection := kafka.Connection{Brokers: []string{"localhost:9092"}}
	t := gale.New("visits")
	pages := gale.AddSpout(t, "pages", kafka.Spout(connection, "visits", []string{"pages"}, kafka.Text))
	partial := gale.AddBasicBolt(t, "partial", pages.ByKey(gale.StringKey), gale.Func(pass[string]))
	gale.AddBasicBolt(t, "total", partial.ByKey(gale.StringKey), gale.Func(pass[string]))

	// cluster.Run takes the same options, and runs this plan.
	plan, err := cluster.Plan(t, "visits", cluster.Local("partial"), cluster.Partitions(24))
	if err != nil {
		fmt.Println(err)
	}
	for _, e := range plan.Edges {
		fmt.Printf("%s -> %s (%s)\n", e.From, e.To, e.Grouping)
	}
	// Output:
	// pages -> partial (key)
	// total/receive -> total (key)
	// partial -> total/send (shuffle)
}

// Partial counts stay in their process, whatever their grouping.
func ExampleLocal() {
	t := gale.New("visits")
	pages := gale.AddSpout(t, "pages", kafka.Spout(kafka.Connection{Brokers: []string{"localhost:9092"}}, "visits", []string{"pages"}, kafka.Text))
	gale.AddBasicBolt(t, "partial", pages.ByKey(gale.StringKey), gale.Func(pass[string]))

	for _, options := range [][]cluster.Option{nil, {cluster.Local("partial")}} {
		plan, err := cluster.Plan(t, "visits", options...)
		check(err)
		_, crosses := plan.Component("partial/receive")
		fmt.Println("crosses:", crosses)
	}
	// Output:
	// crosses: true
	// crosses: false
}

// batchCount emits the counts of a batch's words.
type batchCount map[string]int

func (c batchCount) Execute(_ context.Context, word string, _ *gale.Emitter[kafka.Record]) error {
	c[word]++
	return nil
}

func (c batchCount) FinishBatch(_ context.Context, out *gale.Emitter[kafka.Record]) error {
	for word, n := range c {
		out.Emit(kafka.Record{Key: []byte(word), Value: fmt.Append(nil, n)})
	}
	return nil
}

// From Kafka to Kafka, exactly once, with one lane in the whole cluster for each word.
func ExampleCross() {
	connection, stopBrokers := exampleBrokers("to be or not to be")
	defer stopBrokers()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := kafka.NewStore(connection, "words-state")
	defer store.Close()

	t := gale.New("words", quiet)
	lines := txn.AddSpout(t, "lines", store, kafka.Source(connection, []string{"lines"}, kafka.Text))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
	counts := txn.AddBatchBolt(t, "count", words.ByKey(gale.StringKey), txn.PerAttempt(func(txn.Attempt) batchCount { return batchCount{} }))
	txn.AddCommitter(t, "write", counts.Shuffle(), kafka.Committer(store, "counts", kafka.Raw))
	var worker sync.WaitGroup
	defer worker.Wait()
	worker.Go(func() { check(cluster.Run(ctx, t, connection, "words", cluster.Cross("count"), cluster.Partitions(2))) })

	reader, printed := gale.New("print", quiet), 0
	results := gale.AddSpout(reader, "counts", kafka.Spout(connection, "print", []string{"counts"}, kafka.Raw))
	gale.AddBasicBolt(reader, "print", results.Shuffle(), each(func(r kafka.Record) error {
		fmt.Printf("%s %s\n", r.Key, r.Value)
		if printed++; printed == 4 {
			stop()
		}
		return nil
	}))
	check(reader.Run(ctx))
	// Unordered output:
	// be 2
	// not 1
	// or 1
	// to 2
}

// sightings remembers the words of the partitions that its task has.
type sightings struct {
	words map[string]bool
	stop  func()
}

func (s *sightings) Gained(_ context.Context, p cluster.Partition) error {
	fmt.Println("gained", p.Index, "of", p.Count) // the place to load what is known of its keys
	return nil
}

func (s *sightings) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	s.words[word] = true
	s.stop()
	return nil
}

func (s *sightings) Lost(_ context.Context, p cluster.Partition, evicted bool) error {
	fmt.Println("lost", p.Index, "with", s.words, "evicted:", evicted)
	maps.DeleteFunc(s.words, func(word string, _ bool) bool { return p.Has(gale.StringKey(word)) })
	return nil
}

func ExamplePartitionListener() {
	connection, stopBrokers := exampleBrokers("hello")
	defer stopBrokers()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	t := gale.New("words", quiet)
	words := gale.AddSpout(t, "words", kafka.Spout(connection, "words", []string{"lines"}, kafka.Text))
	gale.AddBasicBolt(t, "remember", words.ByKey(gale.StringKey), func(gale.Task) (*sightings, error) {
		return &sightings{map[string]bool{}, stop}, nil
	})
	check(cluster.Run(ctx, t, connection, "words", cluster.Partitions(1)))
	// Output:
	// gained 0 of 1
	// lost 0 with map[hello:true] evicted: false
}

// A type with an unexported field needs a codec.
func ExampleCodec() {
	type reading struct{ celsius int }
	connection, stopBrokers := exampleBrokers()
	defer stopBrokers()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	t := gale.New("weather", quiet)
	readings := gale.AddSpout(t, "sensor", gale.FromSeq(slices.Values([]reading{{21}})))
	gale.AddBasicBolt(t, "print", readings.Global(), each(func(r reading) error {
		fmt.Println(r.celsius, "degrees")
		stop()
		return nil
	}))
	codec := cluster.Codec(
		func(dst []byte, r reading) ([]byte, error) { return strconv.AppendInt(dst, int64(r.celsius), 10), nil },
		func(data []byte) (reading, error) {
			celsius, err := strconv.Atoi(string(data))
			return reading{celsius}, err
		})
	check(cluster.Run(ctx, t, connection, "weather", codec, cluster.OwnInput("sensor")))
	// Output: 21 degrees
}

// localTopology reads what only this machine has, and passes it to a bolt.
func localTopology(bolt string, execute func(string) error) *gale.Topology {
	t := gale.New("logs", quiet)
	lines := gale.AddSpout(t, "log", gale.FromSeq(slices.Values([]string{"a line of this machine's log"})))
	gale.AddBasicBolt(t, bolt, lines.Shuffle(), each(execute))
	return t
}

func ExampleOwnInput() {
	connection, stopBrokers := exampleBrokers()
	defer stopBrokers()

	t := localTopology("print", func(line string) error { fmt.Println(line); return nil })
	fmt.Println("refused:", cluster.Run(context.Background(), t, connection, "logs") != nil)
	check(cluster.Run(context.Background(), t, connection, "logs", cluster.OwnInput("log")))
	// Output:
	// refused: true
	// a line of this machine's log
}

func ExampleUpgrade() {
	connection, stopBrokers := exampleBrokers()
	defer stopBrokers()
	ctx, own := context.Background(), cluster.OwnInput("log")

	check(cluster.Run(ctx, localTopology("archive", ignore), connection, "logs", own))
	changed := localTopology("index", ignore)
	fmt.Println(cluster.Run(ctx, changed, connection, "logs", own))
	fmt.Println(cluster.Run(ctx, changed, connection, "logs", own, cluster.Upgrade()))
	// Output:
	// cluster: the name "logs" belongs to a different topology; choose another, or to replace that topology stop its workers and start with Upgrade
	//   only that one has: basic bolt "archive"
	//   only that one has: shuffle edge from stream "default" of "log" to "archive"
	//   only this one has: basic bolt "index"
	//   only this one has: shuffle edge from stream "default" of "log" to "index"
	// <nil>
}

func ExampleHangTimeout() {
	connection, stopBrokers := exampleBrokers()
	defer stopBrokers()
	never := make(chan error)
	defer close(never)

	t := localTopology("stuck", func(string) error { return <-never })
	err := cluster.Run(context.Background(), t, connection, "logs", cluster.OwnInput("log"), cluster.HangTimeout(100*time.Millisecond))
	if errors.Is(err, cluster.ErrHung) {
		fmt.Println("hung") // a real worker exits, and its supervisor starts it again
	}
	// Output: hung
}
