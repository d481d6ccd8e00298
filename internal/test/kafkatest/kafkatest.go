// Package kafkatest fills and inspects a Kafka cluster for tests.
package kafkatest

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/test/testservice"
)

// Patience is the longest wait for any one thing.
const Patience = 2 * time.Minute

// Cluster is a test's own way into a cluster. Its methods end the test on an error.
type Cluster struct {
	Brokers []string
	Admin   *kadm.Client
	Fake    *kfake.Cluster // nil for real brokers
	tb      testing.TB
	client  *kgo.Client
}

// At connects to brokers that ask for no password.
func At(tb testing.TB, brokers ...string) *Cluster {
	c := &Cluster{Brokers: brokers, tb: tb}
	c.client = c.Client()
	c.Admin = kadm.NewClient(c.client)
	return c
}

// Main is for the TestMain of a package that uses [Real]. Its tests mostly wait, so
// unless -parallel is given more of them run at once than there are cores.
func Main(m *testing.M) {
	if parallel := flag.Lookup("test.parallel"); runtime.GOMAXPROCS(0) < 8 {
		_ = parallel.Value.Set("8") // it is a number
	}
	testservice.Main(m)
}

// Real connects to the broker that all packages share, if [testservice.KafkaVariable] names one,
// and otherwise to the package's own. It skips the test if Kafka is not installed.
func Real(tb testing.TB) *Cluster {
	if addr := os.Getenv(testservice.KafkaVariable); addr != "" {
		return At(tb, addr)
	}
	return At(tb, testservice.Shared(tb, testservice.StartKafka, testservice.Config{}).Addr)
}

// Fake starts a cluster of three brokers inside the process.
func Fake(tb testing.TB, options ...kfake.Opt) (*Cluster, *kfake.Cluster) {
	fake, err := kfake.NewCluster(append(options, kfake.GroupMinSessionTimeout(time.Second))...)
	must(tb, err)
	tb.Cleanup(fake.Close)
	c := At(tb, fake.ListenAddrs()...)
	c.Fake = fake
	return c, fake
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Until waits for a condition.
func Until(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > Patience {
			tb.Fatalf("waited %v until %s", Patience, what)
		}
	}
}

// Client returns a client that lasts as long as the test, and writes each record to the partition that it names.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	client, err := conn.Settings{Brokers: c.Brokers}.Client(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
	}, options...)...)
	must(c.tb, err)
	c.tb.Cleanup(client.Close)
	return client
}

var names atomic.Int64

// Name returns a name that no other test has, in this process or another.
func Name(prefix string) string { return fmt.Sprint(prefix, "-", os.Getpid(), "-", names.Add(1)) }

// Topic creates a topic and returns its name. Settings are pairs of a name and a value.
func (c *Cluster) Topic(partitions int, settings ...string) string {
	c.tb.Helper()
	name := Name("topic")
	_, err := c.Admin.CreateTopic(c.tb.Context(), int32(partitions), c.replicas(), configs(settings), name)
	must(c.tb, err)
	c.Ends(name)
	return name
}

func (c *Cluster) replicas() int16 { return int16(min(len(c.Brokers), 3)) }

func configs(settings []string) map[string]*string {
	configs := map[string]*string{}
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = &pair[1]
	}
	return configs
}

// Set changes a topic's setting.
func (c *Cluster) Set(topic, name, value string) {
	c.tb.Helper()
	_, err := c.Admin.AlterTopicConfigs(c.tb.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	must(c.tb, err)
	Until(c.tb, "the broker has the setting", func() bool {
		described, _ := c.Admin.DescribeTopicConfigs(c.tb.Context(), topic)
		return len(described) == 1 && slices.ContainsFunc(described[0].Configs, func(s kadm.Config) bool { return s.Key == name && s.MaybeValue() == value })
	})
}

// Safety prints a topic's replicas, min.insync.replicas and unclean.leader.election.enable.
func (c *Cluster) Safety(topic string) string {
	c.tb.Helper()
	details, err := c.Admin.Metadata(c.tb.Context(), topic)
	must(c.tb, err)
	described, err := c.Admin.DescribeTopicConfigs(c.tb.Context(), topic)
	must(c.tb, err)
	settings := map[string]string{}
	for _, s := range described[0].Configs {
		settings[s.Key] = s.MaybeValue()
	}
	return fmt.Sprint(len(details.Topics[topic].Partitions[0].Replicas), " ", settings["min.insync.replicas"], " ", settings["unclean.leader.election.enable"])
}

// Delete deletes a topic.
func (c *Cluster) Delete(topic string) {
	c.tb.Helper()
	_, err := c.Admin.DeleteTopic(c.tb.Context(), topic)
	must(c.tb, err)
	Until(c.tb, "the topic is gone", func() bool {
		details, err := c.Admin.Metadata(c.tb.Context(), topic)
		return err == nil && details.Topics[topic].Err != nil
	})
}

// Grow gives a topic more partitions.
func (c *Cluster) Grow(topic string, total int) {
	c.tb.Helper()
	grown, err := c.Admin.UpdatePartitions(c.tb.Context(), total, topic)
	must(c.tb, err)
	must(c.tb, grown.Error())
	Until(c.tb, "the partitions exist", func() bool { return len(c.Ends(topic)) == total })
	c.client = c.Client() // the old one would not write to them for a while
}

// Recreate deletes a topic and makes an empty one of the same name.
func (c *Cluster) Recreate(topic string, partitions int, settings ...string) {
	c.tb.Helper()
	_, err := c.Admin.DeleteTopic(c.tb.Context(), topic)
	must(c.tb, err)
	var created kadm.CreateTopicResponse
	Until(c.tb, "the topic is created", func() bool {
		created, err = c.Admin.CreateTopic(c.tb.Context(), int32(partitions), c.replicas(), configs(settings), topic)
		return err == nil
	})
	Until(c.tb, "the broker knows it", func() bool {
		details, _ := c.Admin.Metadata(c.tb.Context(), topic)
		return details.Topics[topic].ID == created.ID
	})
	c.client = c.Client() // the old one knows the old topic's id
}

// Produce writes records and waits for the broker.
func (c *Cluster) Produce(records ...*kgo.Record) {
	c.tb.Helper()
	ctx, cancel := context.WithTimeout(c.tb.Context(), Patience)
	defer cancel()
	must(c.tb, c.client.ProduceSync(ctx, records...).FirstErr())
}

// Numbers returns a record for each number from one up to another, in partition number % partitions.
func Numbers(topic string, partitions, from, to int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: fmt.Append(nil, n)})
	}
	return records
}

// Begin writes records in a transaction, and returns the function that ends it.
func (c *Cluster) Begin(records ...*kgo.Record) (end func(commit bool)) {
	c.tb.Helper()
	client := c.Client(kgo.TransactionalID(Name("writer")), kgo.TransactionTimeout(5*time.Minute))
	must(c.tb, client.BeginTransaction())
	must(c.tb, client.ProduceSync(c.tb.Context(), records...).FirstErr())
	return func(commit bool) {
		c.tb.Helper()
		before := c.Ends(records[0].Topic)[records[0].Partition]
		must(c.tb, client.EndTransaction(c.tb.Context(), kgo.TransactionEndTry(commit)))
		Until(c.tb, "the marker is written", func() bool { return c.Ends(records[0].Topic)[records[0].Partition] > before })
	}
}

// DeleteBefore removes a partition's oldest records, as retention does.
func (c *Cluster) DeleteBefore(topic string, partition int32, offset int64) {
	c.tb.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	deleted, err := c.Admin.DeleteRecords(c.tb.Context(), offsets)
	must(c.tb, err)
	must(c.tb, deleted.Error())
}

// Ends returns where each partition ends.
func (c *Cluster) Ends(topic string) map[int32]int64 {
	c.tb.Helper()
	var listed conn.Offsets
	Until(c.tb, "the leaders of "+topic+" answer", func() bool {
		var err error
		listed, err = conn.ListOffsets(c.tb.Context(), c.client, conn.End, topic)
		return err == nil && len(listed) > 0
	})
	ends := map[int32]int64{}
	for partition, end := range listed {
		ends[partition.Number] = end
	}
	return ends
}

// Committed returns a group's offsets in a topic, or none if they cannot be read just now.
func (c *Cluster) Committed(group, topic string) map[int32]int64 {
	fetched, _ := c.Admin.FetchOffsets(c.tb.Context(), group)
	committed := map[int32]int64{}
	for partition, offset := range fetched[topic] {
		if offset.Err == nil && offset.At >= 0 {
			committed[partition] = offset.At
		}
	}
	return committed
}

// CaughtUp reports whether a group has committed the end of every partition.
func (c *Cluster) CaughtUp(group, topic string) bool {
	return maps.Equal(c.Committed(group, topic), c.Ends(topic))
}

// Records returns all of a topic that starts at offset 0, less markers and aborted records.
func (c *Cluster) Records(topic string) (records []*kgo.Record) {
	c.tb.Helper()
	ends := c.Ends(topic)
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	client := c.Client(kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.PauseFetchTopics(topic)
	ctx, cancel := context.WithTimeout(c.tb.Context(), Patience)
	defer cancel()
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		must(c.tb, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return records
}
