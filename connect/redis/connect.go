package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/gale/gale"
)

// parseURL quotes no part of the URL in its errors, since a mistyped one may have the password anywhere.
func parseURL(raw string, s settings) (*goredis.Options, error) {
	const form = "write it as redis://user:password@host:6379/0, or rediss:// for TLS, and percent-encode the password"
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "":
		return nil, errors.New("redis: the URL is malformed; " + form)
	case strings.ContainsAny(raw, "?#"):
		return nil, errors.New("redis: the URL may have no ? or # part; " + form)
	}
	database, err := strconv.ParseUint(cmp.Or(strings.Trim(u.Path, "/"), "0"), 10, 31)
	if err != nil {
		return nil, errors.New("redis: the URL's path is not a database number; " + form)
	}
	password, _ := u.User.Password()
	options := &goredis.Options{
		Addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379")), DB: int(database),
		Username: cmp.Or(s.user, u.User.Username()), Password: cmp.Or(s.password, password),
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries:               -1, DialerRetries: 1, DialTimeout: connectTimeout,
		ContextTimeoutEnabled: true, ReadTimeout: -1, WriteTimeout: -1, // each call brings its own deadline
	}
	if options.Username != "" && options.Password == "" {
		// The client library would log in as the default user instead.
		return nil, errors.New("redis: a user is given without a password; for a password alone, write redis://:password@host")
	}
	if s.tls != nil || u.Scheme == "rediss" {
		options.TLSConfig = cmp.Or(s.tls, &tls.Config{}).Clone()
		options.TLSConfig.ServerName = cmp.Or(options.TLSConfig.ServerName, u.Hostname())
	}
	// No name is looked up: the answer could differ at the next connection.
	loopback := strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
	if options.Password != "" && options.TLSConfig == nil && !loopback && !s.allowCleartext {
		return nil, errors.New("redis: without TLS the password would travel in the clear, and the server is not on loopback; " +
			"use rediss://, or if you trust the network add AllowCleartext (allow_cleartext in a job)")
	}
	options.Dialer = quietly(goredis.NewDialer(options))
	return options, nil
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// quietly puts a failure to dial off until the connection's first use. The client
// library would print it to standard error, past the task's logger, and redial by itself.
func quietly(dial dialer) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			unused, _ := net.Pipe()
			return failedConn{unused, err}, nil
		}
		return conn, nil
	}
}

type failedConn struct {
	net.Conn
	err error
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }

// connect fails at once unless a suitable server answers. One that is still loading its data does.
func connect(task gale.Task, rawURL string, s settings) (*client, error) {
	options, err := parseURL(rawURL, s)
	if err != nil {
		return nil, err
	}
	c := &client{redis: goredis.NewClient(options), addr: options.Addr}
	ctx, cancel := context.WithTimeout(task.Context(), connectTimeout)
	defer cancel()
	hello, err := c.redis.Do(ctx, "HELLO", 2).Slice()
	if err != nil {
		err = explainConnect(err, options.TLSConfig != nil)
	} else {
		err = checkServer(hello)
	}
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("redis: connecting to %s: %w", c.addr, err)
	}
	// A call in progress does not notice that its context was cancelled, only that its connection is closed.
	context.AfterFunc(task.Context(), func() { _ = c.Close() })
	return c, nil
}

var errCluster = errors.New("it is part of a Redis Cluster, which is not supported: a batch and its marker must be on one server; use a standalone primary")

func explainConnect(err error, withTLS bool) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch code := errorCode(err); {
	case code == "WRONGPASS" || code == "NOAUTH":
		return fmt.Errorf("the server refused the login (%s); check the user and the password", code)
	case code != "" && strings.Contains(err.Error(), "unknown command"): // such a reply quotes the arguments
		return fmt.Errorf("the server does not know the commands to log in; use Redis %d.0 or later", oldestVersion)
	case code != "" && strings.Contains(err.Error(), "cluster mode"): // it has no databases to select
		return errCluster
	case code != "":
		return err
	case untrusted:
		return fmt.Errorf("%w; pass the server's authority with redis.TLS", err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w; check the address, and that the server is running", err)
	case errors.As(err, new(*net.DNSError)):
		return fmt.Errorf("%w; check the host's name", err)
	case withTLS:
		return fmt.Errorf("%w; check the address, and that the server speaks TLS", err)
	}
	return fmt.Errorf("%w; check the address, and use rediss:// if the server wants TLS", err)
}

// fieldsOf makes a map of a reply that has names and values in turn.
func fieldsOf(reply []any) map[any]any {
	fields := map[any]any{}
	for i := 0; i+1 < len(reply); i += 2 {
		fields[fmt.Sprint(reply[i])] = reply[i+1]
	}
	return fields
}

func checkServer(hello []any) error {
	facts := fieldsOf(hello)
	major, _, _ := strings.Cut(fmt.Sprint(facts["version"]), ".")
	switch version, _ := strconv.Atoi(major); {
	case facts["mode"] == "cluster":
		return errCluster
	case facts["mode"] == "sentinel":
		return errors.New("it is a Sentinel; give the primary's address")
	case facts["role"] == "replica":
		return errors.New("it is a replica; give the primary's address")
	case version < oldestVersion:
		return fmt.Errorf("it is version %q; use Redis %d.0 or later", facts["version"], oldestVersion)
	}
	return nil
}
