package multilang

import (
	"bytes"
	"fmt"
	"log/slog"

	"github.com/gale/gale/multilang/internal/wire"
)

// newHostLogger returns a logger that writes to the host's log, which adds the time and the task.
func newHostLogger(out *wire.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(hostLog{out}, &slog.HandlerOptions{
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == "topology" || a.Key == "component" || a.Key == "task") {
				return slog.Attr{}
			}
			return a
		},
	}))
}

// hostLog takes one record with each write, starting with its level.
type hostLog struct{ out *wire.Writer }

func (l hostLog) Write(record []byte) (int, error) {
	label, text, _ := bytes.Cut(bytes.TrimSpace(record), []byte(" "))
	level := 2
	if bytes.HasPrefix(label, []byte("level=WARN")) {
		level = 3
	} else if bytes.HasPrefix(label, []byte("level=ERROR")) {
		level = 4
	}
	frame := fmt.Appendf(nil, `{"command":"log","level":%d,"msg":`, level)
	l.out.WaitBelow(maxUnsent)
	l.out.Send(append(wire.AppendString(frame, string(text)), '}'))
	return len(record), nil
}
