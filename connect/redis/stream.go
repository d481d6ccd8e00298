package redis

import (
	"context"
	_ "embed" // the scripts
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
)

// GaugeLost is the gauge that counts entries which were deleted or trimmed
// before they could be processed, in this run.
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

// startStream makes the group, if one is named, and returns the last id to read.
func (c *client) startStream(ctx context.Context, stream, group string, readToEnd bool) (end string, err error) {
	reply, err := c.run(ctx, startScript, []string{stream}, group, readToEnd)
	switch {
	case err != nil:
		return "", inStream(stream, err)
	case readToEnd:
		return reply[0].(string), nil
	}
	return noEnd, nil
}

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

// losses tells the user of entries that are gone for good.
type losses struct {
	task  gale.Task
	count int64
}

const trimLess = "trim the stream less, or process it sooner"

func (l *losses) unread(stream string, s stretch) {
	switch {
	case s.vanished > 0:
		l.add(s.vanished, fmt.Errorf("redis: stream %q: %d entries are lost: they were deleted or trimmed before they were read; %s", stream, s.vanished, trimLess))
	case s.vanished < 0:
		l.task.ReportError(fmt.Errorf("redis: stream %q has gone back by %d entries: it was replaced, or the server lost writes; reading goes on after %s", stream, -s.vanished, s.id))
	}
}

func (l *losses) pending(stream string, ids []string) {
	if len(ids) > 0 {
		l.add(int64(len(ids)), fmt.Errorf("redis: stream %q: %d entries from %s to %s are lost: they were deleted or trimmed while pending; %s", stream, len(ids), ids[0], ids[len(ids)-1], trimLess))
	}
}

func (l *losses) add(entries int64, cause error) {
	l.count += entries
	l.task.SetGauge(GaugeLost, float64(l.count))
	l.task.ReportError(cause)
}
