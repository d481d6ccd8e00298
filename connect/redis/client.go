package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
)

const (
	connectTimeout = 5 * time.Second
	replyTimeout   = 10 * time.Second
	oldestVersion  = 7 // the first to count a stream's entries, and to let a script check its rights
)

// client is one task's link to the server. It never repeats a command by itself:
// a lost reply may belong to a command that took effect.
type client struct {
	redis *goredis.Client
	addr  string
}

// errorCode is the first word of an error that the server sent, and otherwise empty.
func errorCode(err error) string {
	reply, ok := errors.AsType[goredis.Error](err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return code
}

// describe names the server in err, and marks it as an outage if it may pass by itself.
func (c *client) describe(err error) error {
	if err == nil {
		return nil
	}
	described := fmt.Errorf("redis: %s: %w", c.addr, err)
	if errors.Is(err, io.EOF) { // must not pass for the end of the input
		described = fmt.Errorf("redis: %s: the server closed the connection", c.addr)
	}
	switch errorCode(err) {
	case "", "LOADING", "BUSY", "READONLY", "MASTERDOWN", "NOREPLICAS", "MISCONF", "OOM", "UNBLOCKED":
		return gale.Outage(described)
	}
	if goredis.IsMaxClientsError(err) {
		return gale.Outage(described)
	}
	return described
}

// do sends one command. A nil reply is no error.
func (c *client) do(ctx context.Context, command ...any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	reply, err := c.redis.Do(ctx, command...).Result()
	if errors.Is(err, goredis.Nil) {
		return nil, nil
	}
	return reply, c.describe(err)
}

// run runs a script that returns a list, and allows it time for its arguments.
func (c *client) run(ctx context.Context, script *goredis.Script, keys []string, args ...any) ([]any, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout+time.Duration(len(args))*50*time.Microsecond)
	defer cancel()
	reply, err := script.Run(ctx, c.redis, keys, args...).Slice()
	return reply, c.describe(err)
}

// Close may be called more than once.
func (c *client) Close() error {
	if err := c.redis.Close(); !errors.Is(err, goredis.ErrClosed) {
		return err
	}
	return nil
}
