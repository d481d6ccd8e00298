package kafka_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
)

// printOrders prints what the group "print" has not read yet.
func printOrders(connection kafka.Connection, options ...kafka.Option) error {
	t := gale.New("print", gale.Logger(slog.New(slog.DiscardHandler)))
	lines := gale.AddSpout(t, "lines", kafka.Spout(connection, "print", []string{"orders"}, kafka.Text, append(options, kafka.ReadToEnd())...))
	gale.AddBasicBolt(t, "print", lines.Shuffle(), gale.Func(printValue[string]))
	return t.Run(context.Background())
}

// otherProgram writes to the topic "orders" without gale.
func otherProgram(connection kafka.Connection, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(connection.Brokers...), kgo.DefaultProduceTopic("orders"))...)
	check(err)
	return client
}

func ExampleConnection() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "orders"), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "gale", "secret"))
	defer cluster.Close()

	connection := kafka.Connection{Brokers: cluster.ListenAddrs(), SASL: "SCRAM-SHA-256", User: "gale", Password: "secret"}
	fmt.Println(printOrders(connection))
	fmt.Println(kafka.Connection{Brokers: []string{"kafka:9093"}, TLS: &tls.Config{}, SASL: "PLAIN", User: "gale", Password: "secret"})
	// Output:
	// <nil>
	// kafka:9093
}

func ExampleStartAtEnd() {
	connection, stop := exampleCluster()
	defer stop()
	other := otherProgram(connection)
	defer other.Close()

	check(printOrders(connection, kafka.StartAtEnd()))
	check(other.ProduceSync(context.Background(), kgo.StringRecord("news")).FirstErr())
	check(printOrders(connection, kafka.StartAtEnd()))
	// Output: news
}

func ExampleReadUncommitted() {
	connection, stop := exampleCluster()
	defer stop()
	other := otherProgram(connection, kgo.TransactionalID("other"))
	defer other.Close()
	check(other.BeginTransaction())
	check(other.ProduceSync(context.Background(), kgo.StringRecord("not committed")).FirstErr())

	check(printOrders(connection, kafka.StartAtEnd()))
	fmt.Println("and with ReadUncommitted:")
	check(printOrders(connection, kafka.ReadUncommitted()))
	// Output:
	// and with ReadUncommitted:
	// not committed
}

func ExampleAllowLoss() {
	connection, stop := exampleCluster()
	defer stop()
	other := otherProgram(connection)
	defer other.Close()
	check(printOrders(connection, kafka.StartAtEnd()))
	check(other.ProduceSync(context.Background(), kgo.StringRecord("deleted unread"), kgo.StringRecord("kept")).FirstErr())
	_, err := kadm.NewClient(other).DeleteRecords(context.Background(), kadm.OffsetsList{{Topic: "orders", At: 4}}.Offsets())
	check(err)

	fmt.Println("lost:", errors.Is(printOrders(connection), kafka.ErrLost))
	check(printOrders(connection, kafka.AllowLoss()))
	// Output:
	// lost: true
	// kept
}
