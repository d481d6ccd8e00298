package redis

import (
	"context"
	_ "embed" // the scripts
	"fmt"
	"net/url"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
)

// GaugeLost is the gauge that counts the lost entries which [AllowLoss] has passed over in this run.
const GaugeLost = "lost"

const (
	noEnd = "+"
	// One read keeps the server busy, and is in memory, as a whole.
	maxReadEntries = 1024
	maxReadBytes   = 8 << 20
)

var (
	//go:embed start.lua
	startSource string
	startScript = goredis.NewScript(startSource)
	//go:embed read.lua
	readSource string
	readScript = goredis.NewScript(readSource)
)

// groupsKey lists the groups that gale has joined. No marker has this name, since those have more colons.
const groupsKey = markerPrefix + "groups"

// startStream makes the group, if one is named, and returns the last id to read.
func (c *client) startStream(ctx context.Context, stream, group string, readToEnd bool, l *losses) (end string, err error) {
	keys := []string{stream}
	if group != "" {
		keys = append(keys, groupsKey)
	}
	reply, err := c.run(ctx, startScript, keys, group, readToEnd, url.QueryEscape(stream)+":"+url.QueryEscape(group), l.allowed)
	if err != nil {
		return "", inStream(stream, err)
	}
	if reply[1].(int64) == 1 {
		err = l.group(stream, group)
	}
	if readToEnd {
		return reply[0].(string), err
	}
	return noEnd, err
}

func inputName(stream string) string { return "redis stream " + stream }

func inStream(stream string, err error) error { return fmt.Errorf("%w (stream %q)", err, stream) }

// stretch is the result of read.lua, which explains the counts.
type stretch struct {
	entries []Entry
	bytes   int
	id      string
	ended   bool

	seen, added, vanished int64
}

func (c *client) readStream(ctx context.Context, stream string, count int, end string, place ...any) (stretch, error) {
	reply, err := c.run(ctx, readScript, []string{stream}, append([]any{count, end}, place...)...)
	if err != nil {
		return stretch{}, inStream(stream, err)
	}
	s := stretch{
		id: reply[1].(string), seen: reply[2].(int64), added: reply[3].(int64),
		vanished: reply[4].(int64), ended: reply[5].(int64) == 1,
	}
	s.entries, s.bytes = entriesOf(stream, reply[0])
	return s, nil
}

// fitting is how many entries of the size just read make one read.
func fitting(entries, bytes int) int {
	if bytes == 0 {
		return maxReadEntries
	}
	return min(max(maxReadBytes/max(bytes/entries, 1), 1), maxReadEntries)
}

// losses ends the run when input is gone for good, or if that is allowed, reports it.
type losses struct {
	task    gale.Task
	allowed bool
	count   int64
}

const trimLess = "trim the stream less, or process it sooner"

func (l *losses) unread(stream string, s stretch) error {
	switch {
	case s.vanished > 0:
		return l.add(stream, s.vanished, "%d entries are lost: they were deleted or trimmed before they were read; %s", s.vanished, trimLess)
	case s.vanished < 0:
		return l.add(stream, 0, "it has gone back by %d entries: it was deleted or replaced, or the server lost writes", -s.vanished)
	}
	return nil
}

func (l *losses) pending(stream string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return l.add(stream, int64(len(ids)), "%d entries from %s to %s are lost: they were deleted or trimmed while pending; %s", len(ids), ids[0], ids[len(ids)-1], trimLess)
}

func (l *losses) group(stream, group string) error {
	return l.add(stream, 0, "the group %q is gone, with its place: it or the stream was deleted, or the server lost its data; a new group reads from the start", group)
}

func (l *losses) add(stream string, entries int64, format string, args ...any) error {
	err := fmt.Errorf("redis: %w: stream %q: %s", ErrLost, stream, fmt.Sprintf(format, args...))
	if !l.allowed {
		return fmt.Errorf("%w; to go on with what is left, add AllowLoss (allow_loss in a job)", err)
	}
	l.count += entries
	l.task.SetGauge(GaugeLost, float64(l.count))
	l.task.ReportError(err)
	return nil
}
