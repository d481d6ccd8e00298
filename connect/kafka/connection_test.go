package kafka_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

const secret = "hunter2-secret"

// wantRefused checks that every way into the package fails at the start, says why, and keeps the secret.
func wantRefused(t *testing.T, connection kafka.Connection, topic string, parts ...string) {
	t.Helper()
	var log bytes.Buffer
	run := func(wire func(*gale.Topology)) error {
		topology := gale.New("job", gale.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		wire(topology)
		return topology.Run(t.Context())
	}
	_, lettersErr := kafka.OpenDeadLetterTopic(t.Context(), connection, topic)
	for _, err := range []error{
		lettersErr,
		run(func(top *gale.Topology) {
			gale.AddSpout(top, "in", kafka.Spout(connection, "group", []string{topic}, number, kafka.ReadToEnd()))
		}),
		run(func(top *gale.Topology) {
			txn.AddSpout(top, "in", txn.NewMemoryStore(), kafka.Source(connection, []string{topic}, number, kafka.ReadToEnd()))
		}),
		run(func(top *gale.Topology) {
			gale.AddBolt(top, "out", gale.AddSpout(top, "in", gale.FromSeq(slices.Values([]int{}))).Shuffle(), kafka.Sink(connection, topic, asRecord))
		}),
	} {
		if wantError(t, err, parts...); strings.Contains(err.Error()+log.String(), secret) || errors.Is(err, gale.ErrOutage) {
			t.Errorf("an outage, or the password shows: %v\n%s", err, &log)
		}
	}
	t.Log(lettersErr)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	closed := []string{listener.Addr().String()}
	listener.Close()
	wantRefused(t, kafka.Connection{Brokers: closed}, "t", "cannot connect to "+closed[0], "check the address")
	wantRefused(t, kafka.Connection{}, "t", "no brokers")
	wantRefused(t, kafka.Connection{Brokers: closed}, "", "topic")
	wantRefused(t, kafka.Connection{Brokers: []string{"me:" + secret + "@" + closed[0]}, User: "me"}, "t", "broker 1 is not an address", "both a user and a password")
	wantRefused(t, kafka.Connection{Brokers: closed, SASL: secret, User: "me", Password: secret}, "t", "SCRAM-SHA-512")

	_, err = kafka.Spout[int](kafka.Connection{Brokers: closed}, "", nil, nil, kafka.SessionTimeout(0), nil)(gale.Task{})
	wantError(t, err, "no consumer group", "no decoder", "name is missing", "session timeout is 0s", "option is nil")
}

func TestMissingTopicIsNamed(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		wantRefused(t, at(c), "ordres", `topic "ordres" does not exist`)
	})
}

func TestGroupErrorsThatLastEndTheRun(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t, kfake.GroupMaxSessionTimeout(time.Minute))
	topic := filled(c, 1, 1)
	wantError(t, spoutJob(t, c, topic, kafka.SessionTimeout(time.Hour/2)).start().wait(), "set SessionTimeout")
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	wantError(t, spoutJob(t, c, topic).start().wait(), "GROUP_AUTHORIZATION_FAILED")
}

func TestConnectionPrintsWithoutItsPassword(t *testing.T) {
	c := kafka.Connection{Brokers: []string{"kafka:9092", "me:" + secret + "@kafka:9092"}, Password: secret}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %v", c, &c, c, struct{ C kafka.Connection }{c})
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "kafka", c)
	if strings.Contains(out.String(), secret) || strings.Count(out.String(), "kafka:9092") != 5 {
		t.Error(&out)
	}
}

// These need a broker of their own, and take turns with one.
func TestOnASecuredBroker(t *testing.T) {
	t.Parallel()
	broker := testservice.Own(t, testservice.StartKafka, testservice.Config{TLS: true, Password: secret})
	t.Run("kills and a restart lose nothing", func(t *testing.T) { testKills(t, broker) })
	t.Run("TLS and SASL", func(t *testing.T) { testLogins(t, broker) })
}

func testLogins(t *testing.T, broker *testservice.Kafka) {
	c := kafkatest.At(t, broker.OpenAddr)
	good := kafka.Connection{Brokers: []string{broker.Addr}, TLS: broker.Certificate.ClientConfig(), User: testservice.User, Password: secret}
	topic := filled(c, 2, 20)
	for _, good.SASL = range []string{"PLAIN", "SCRAM-SHA-256", "scram-sha-512"} {
		copied, j := c.Topic(1), newJob(t)
		numbers := gale.AddSpout(j.Topology, "in", kafka.Spout(good, good.SASL, []string{topic}, number, kafka.ReadToEnd()))
		gale.AddBolt(j.Topology, "out", numbers.Shuffle(), kafka.Sink(good, copied, asRecord))
		j.run()
		j = newJob(t)
		j.fromBatches(txn.NewMemoryStore(), kafka.Source(good, []string{copied}, number, kafka.ReadToEnd()), nil)
		j.run().want(span(0, 20))

		wrong := good
		wrong.Password += "x"
		wantRefused(t, wrong, topic, "check the user and the password")
	}
	untrusting, plain, anonymous := good, good, kafka.Connection{Brokers: good.Brokers, TLS: good.TLS}
	untrusting.TLS, plain.TLS = new(tls.Config), nil
	wantRefused(t, untrusting, topic, "certificate authority")
	wantRefused(t, plain, topic, "whether it needs TLS")
	wantRefused(t, anonymous, topic, "whether it needs SASL")
	good.Brokers = []string{broker.OpenAddr}
	wantRefused(t, good, topic, "takes TLS")
	good.TLS = nil
	wantRefused(t, good, topic, "takes no SASL")
}

func TestCheckThatIsCutShortBlamesNobody(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topology := gale.New("job", gale.Logger(slog.New(slog.DiscardHandler)))
	numbers := gale.AddSpout(topology, "in", kafka.Spout(at(c), "group", []string{"missing"}, number))
	gale.AddBolt(topology, "out", numbers.Shuffle(), func(gale.Task) (gale.Bolt[int, gale.None], error) {
		time.Sleep(500 * time.Millisecond) // while the spout waits for its topic to appear
		return nil, errors.New("the bolt's own fault")
	})
	err := topology.Run(t.Context())
	if wantError(t, err, "the bolt's own fault"); strings.Contains(err.Error(), "do not answer") {
		t.Error(err)
	}
}
