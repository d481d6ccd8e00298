package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
)

var errCleartext = errors.New("PLAIN without TLS sends the password in the clear")

func exposed(broker string) error {
	return fmt.Errorf("%w, and broker %s is not on loopback; switch TLS on, use SCRAM, or if you trust the network set AllowCleartext (allow_cleartext in a job)", errCleartext, broker)
}

func (s Settings) guardsPassword() bool {
	return s.TLS == nil && !s.AllowCleartext && strings.EqualFold(strings.TrimSpace(s.SASL), "PLAIN")
}

// isLoopback looks no name up: the answer could differ at the next connection.
func isLoopback(broker string) bool {
	host, _, err := net.SplitHostPort(broker)
	if err != nil {
		host = broker
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// onlyLoopback covers the addresses that brokers advertise, which the settings do not show.
func onlyLoopback(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if !isLoopback(address) {
			return nil, exposed(address)
		}
		return dial(ctx, network, address)
	}
}
