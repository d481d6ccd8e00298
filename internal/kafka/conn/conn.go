// Package conn makes Kafka clients from connection settings, looks up
// topics, and tells outages from errors that will not pass.
package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gale/gale/internal/backoff"
)

// StartTimeout bounds each check at the start, for a host that never answers.
const StartTimeout = 10 * time.Second

const dialTimeout = 5 * time.Second

// Settings has the fields of kafka.Connection, which converts to it.
type Settings struct {
	Brokers  []string
	TLS      *tls.Config
	SASL     string
	User     string
	Password string

	AllowCleartext bool
	AllowLostState bool
}

// String leaves out the password, and any address that might hold one.
func (s Settings) String() string {
	shown := make([]string, len(s.Brokers))
	for i, broker := range s.Brokers {
		if shown[i] = strings.TrimSpace(broker); !isAddress(shown[i]) {
			shown[i] = "(not an address)"
		}
	}
	return strings.Join(shown, ",")
}

func isAddress(broker string) bool {
	if broker == "" || strings.ContainsAny(broker, "@/,?= ") {
		return false
	}
	if !strings.Contains(broker, ":") {
		return true
	}
	host, port, err := net.SplitHostPort(broker)
	number, _ := strconv.ParseUint(port, 10, 17)
	return err == nil && host != "" && number > 0 && number < 1<<16
}

// Options returns what every client needs, or all the mistakes in the settings.
func (s Settings) Options() ([]kgo.Opt, error) {
	var mistakes []error
	if len(s.Brokers) == 0 {
		mistakes = append(mistakes, errors.New("no brokers; give at least one as host:port"))
	}
	seeds := make([]string, len(s.Brokers))
	for i, broker := range s.Brokers {
		if seeds[i] = strings.TrimSpace(broker); !isAddress(seeds[i]) {
			mistakes = append(mistakes, fmt.Errorf("broker %d is not an address; give one host:port for each, with no scheme or password", i+1))
		} else if s.guardsPassword() && !isLoopback(seeds[i]) {
			mistakes = append(mistakes, exposed(seeds[i]))
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.ClientID("gale"), kgo.DisableClientMetrics(),
		kgo.DialTimeout(dialTimeout), kgo.RetryBackoffFn(backoff.Outage),
		// In franz-go 1.22.3, ending a fetch session in Close races with the next fetch.
		kgo.DisableFetchSessions(),
		// These decide how soon a new leader, and a new partition, are noticed.
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.MetadataMaxAge(5 * time.Second),
	}
	if s.TLS != nil {
		options = append(options, kgo.DialTLSConfig(s.TLS))
	}
	if s.guardsPassword() {
		options = append(options, kgo.Dialer(onlyLoopback((&net.Dialer{Timeout: dialTimeout}).DialContext)))
	}
	mechanism, err := s.mechanism()
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, errors.Join(append(mistakes, err)...)
}

func (s Settings) mechanism() (sasl.Mechanism, error) {
	const choices = "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
	switch {
	case s.SASL == "" && s.User == "" && s.Password == "":
		return nil, nil
	case s.User == "" || s.Password == "":
		return nil, errors.New("SASL needs both a user and a password")
	}
	switch strings.ToUpper(strings.TrimSpace(s.SASL)) {
	case "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	// The value is not shown: it may be a password in the wrong field.
	return nil, errors.New("the SASL mechanism is missing or unknown; use " + choices)
}

// Client returns a client that has not connected yet.
func (s Settings) Client(more ...kgo.Opt) (*kgo.Client, error) {
	options, err := s.Options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(append(options, more...)...)
}

// Admin is [Settings.Dial] for a client that makes single requests, gives each
// up soon, and may repeat a record that it writes.
func (s Settings) Admin(ctx context.Context) (*kgo.Client, error) {
	return s.Dial(ctx, kgo.RequestRetries(2), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite())
}

// Dial returns a client once a broker has let it in. It does not wait for an
// outage, which at the start looks just like a wrong address.
func (s Settings) Dial(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	client, err := s.Client(more...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot connect to %v: %w; %s", s, err, s.remedy(err))
	}
	return client, nil
}
