package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/gale/gale/internal/kafka/conn"
)

// Connection says how to reach a cluster. It prints and logs as its brokers alone.
type Connection struct {
	// Brokers are some of the cluster's addresses, each as host:port. The default port is 9092.
	Brokers []string
	// TLS switches TLS on. An empty [tls.Config] trusts the system's authorities.
	TLS *tls.Config
	// SASL is "PLAIN", "SCRAM-SHA-256" or "SCRAM-SHA-512", or empty for no login.
	SASL     string
	User     string
	Password string

	// AllowCleartext lets PLAIN without TLS send the password to brokers that are not on loopback.
	AllowCleartext bool
	// AllowLostState lets a run start although state that it had in this cluster is
	// gone, or might be: a [Store]'s topic, a [Spout]'s offsets, or a crossing of
	// package cluster. Input is then repeated or left out. Set it for one run.
	AllowLostState bool
}

func (c Connection) String() string { return conn.Settings(c).String() }

// GoString keeps the password out of %#v.
func (c Connection) GoString() string { return "kafka.Connection{" + c.String() + "}" }

// LogValue keeps the password out of logs.
func (c Connection) LogValue() slog.Value { return slog.StringValue(c.String()) }

// Partitions returns how many partitions some topics have together.
func (c Connection) Partitions(ctx context.Context, topics ...string) (int, error) {
	client, err := conn.Settings(c).Dial(ctx)
	if err != nil {
		return 0, fmt.Errorf("kafka: %w", err)
	}
	defer client.Close()
	found, err := conn.CheckTopics(ctx, client, conn.End, topics...)
	if err != nil {
		return 0, fmt.Errorf("kafka: %w", err)
	}
	return len(found.Ends), nil
}
