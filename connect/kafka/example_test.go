package kafka_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/txn"
)

type order struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

// exampleCluster stands in for a real one. Its topic "orders" has two orders and one record that is none.
func exampleCluster() (connection kafka.Connection, stop func()) {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "orders", "large-orders", "dead-letters"))
	connection = kafka.Connection{Brokers: cluster.ListenAddrs()}
	t := gale.New("fill", gale.MaxPending(1))
	records := gale.AddSpout(t, "records", gale.FromSeq(slices.Values([]kafka.Record{
		{Value: []byte(`{"customer": "c1", "cents": 250}`)},
		{Value: []byte(`{"customer": "c2", "cents": 120000}`)},
		{Value: []byte(`oops`)},
	})))
	gale.AddBolt(t, "write", records.Shuffle(), kafka.Sink(connection, "orders", kafka.Raw))
	check(t.Run(context.Background()))
	return connection, cluster.Close
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printTopic(connection kafka.Connection, topic string) {
	t := gale.New("print")
	records := gale.AddSpout(t, "records", kafka.Spout(connection, "print-"+topic, []string{topic}, kafka.Raw, kafka.ReadToEnd()))
	gale.AddBasicBolt(t, "print", records.Shuffle(), gale.Func(func(_ context.Context, r kafka.Record, _ *gale.Emitter[gale.None]) error {
		fmt.Printf("%s: %s\n", topic, r.Value)
		for _, header := range r.Headers {
			if header.Key == "gale-origin" || header.Key == "gale-txid" {
				fmt.Printf("  %s: %s\n", header.Key, header.Value)
			}
		}
		return nil
	}))
	check(t.Run(context.Background()))
}

func printValue[T any](_ context.Context, value T, _ *gale.Emitter[gale.None]) error {
	fmt.Println(value)
	return nil
}

func largeOnly(o order) (kafka.Record, error) {
	if o.Cents < 100_000 {
		return kafka.Record{}, kafka.ErrSkip
	}
	return kafka.Record{Value: []byte(o.Customer)}, nil
}

// Large orders are copied to a topic of their own, at least once.
func Example() {
	connection, stop := exampleCluster()
	defer stop()
	ctx := context.Background()

	dead, err := kafka.OpenDeadLetterTopic(ctx, connection, "dead-letters")
	check(err)
	defer dead.Close()

	t := gale.New("large-orders", gale.DeadLetters(dead.Handle))
	orders := gale.AddSpout(t, "orders", kafka.Spout(connection, "large-orders", []string{"orders"}, kafka.JSON[order], kafka.ReadToEnd()))
	large := gale.AddBasicBolt(t, "filter", orders.Shuffle(), gale.Func(func(_ context.Context, o order, out *gale.Emitter[order]) error {
		if o.Cents >= 100_000 {
			out.Emit(o)
		}
		return nil
	}))
	gale.AddBolt(t, "write", large.Shuffle(), kafka.Sink(connection, "large-orders", kafka.EncodeJSON(func(o order) string { return o.Customer })))
	check(t.Run(ctx))

	printTopic(connection, "large-orders")
	printTopic(connection, "dead-letters")
	// Output:
	// large-orders: {"customer":"c2","cents":120000}
	// dead-letters: oops
	//   gale-origin: orders/0@2
}

// The group remembers how far it has come, so the second run has nothing to print.
func ExampleSpout() {
	connection, stop := exampleCluster()
	defer stop()

	t := gale.New("print")
	lines := gale.AddSpout(t, "lines", kafka.Spout(connection, "my-group", []string{"orders"}, kafka.Text, kafka.ReadToEnd(), kafka.SessionTimeout(10*time.Second)))
	gale.AddBasicBolt(t, "print", lines.Shuffle(), gale.Func(printValue[string]))
	check(t.Run(context.Background()))
	check(t.Run(context.Background()))
	// Output:
	// {"customer": "c1", "cents": 250}
	// {"customer": "c2", "cents": 120000}
	// oops
}

func ExampleSink() {
	connection, stop := exampleCluster()
	defer stop()

	t := gale.New("write")
	orders := gale.AddSpout(t, "orders", gale.FromSeq(slices.Values([]order{{"c3", 500_000}})))
	gale.AddBolt(t, "write", orders.Shuffle(), kafka.Sink(connection, "large-orders", kafka.EncodeJSON(func(o order) string { return o.Customer })))
	check(t.Run(context.Background()))

	printTopic(connection, "large-orders")
	// Output: large-orders: {"customer":"c3","cents":500000}
}

// The results, the dead letters and the offsets commit in one Kafka transaction.
func ExampleCommitter() {
	connection, stop := exampleCluster()
	defer stop()
	store := kafka.NewStore(connection, "orders-state")
	defer store.Close()

	t := gale.New("orders")
	orders := txn.AddSpout(t, "orders", store, kafka.Source(connection, []string{"orders"}, kafka.JSON[order], kafka.ReadToEnd()))
	txn.AddCommitter(t, "copy", orders.Shuffle(), kafka.Committer(store, "large-orders", largeOnly))
	txn.AddCommitter(t, "letters", txn.DeadLetters.Of(orders).Shuffle(), kafka.Committer(store, "dead-letters", kafka.EncodeLetter))
	check(t.Run(context.Background()))
	check(t.Run(context.Background()))

	printTopic(connection, "large-orders")
	printTopic(connection, "dead-letters")
	// Output:
	// large-orders: c2
	// dead-letters: oops
	//   gale-origin: orders/0@2
}

// The second run finds the offsets in the store, and has nothing to do.
func ExampleSource() {
	connection, stop := exampleCluster()
	defer stop()

	t := gale.New("print")
	lines := txn.AddSpout(t, "lines", txn.NewMemoryStore(), kafka.Source(connection, []string{"orders"}, kafka.Text, kafka.ReadToEnd()))
	gale.AddBasicBolt(t, "print", lines.Shuffle(), gale.Func(printValue[string]))
	check(t.Run(context.Background()))
	check(t.Run(context.Background()))
	// Output:
	// {"customer": "c1", "cents": 250}
	// {"customer": "c2", "cents": 120000}
	// oops
}

// The offsets are kept outside Kafka, so each record says which batch it is from.
func ExampleAtLeastOnceCommitter() {
	connection, stop := exampleCluster()
	defer stop()

	t := gale.New("orders")
	orders := txn.AddSpout(t, "orders", txn.NewMemoryStore(), kafka.Source(connection, []string{"orders"}, kafka.JSON[order], kafka.ReadToEnd()), txn.BatchSize(1))
	txn.AddCommitter(t, "copy", orders.Shuffle(), kafka.AtLeastOnceCommitter(connection, "large-orders", largeOnly))
	txn.AddCommitter(t, "letters", txn.DeadLetters.Of(orders).Shuffle(), kafka.AtLeastOnceCommitter(connection, "dead-letters", kafka.EncodeLetter))
	check(t.Run(context.Background()))

	printTopic(connection, "large-orders")
	printTopic(connection, "dead-letters")
	// Output:
	// large-orders: c2
	//   gale-txid: 2
	// dead-letters: oops
	//   gale-origin: orders/0@2
	//   gale-txid: 3
}
