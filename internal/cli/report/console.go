package report

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/gale/gale"
)

const (
	drawInterval = 200 * time.Millisecond
	logInterval  = 30 * time.Second
	eraseLine    = "\r\x1b[K"
	// eraseRest also takes what a shrinking window has wrapped. From the screen's
	// corner it would make some terminals save the status line to their history.
	eraseRest = "\x1b[J"
)

// Console is standard error, shared by logs and the status line. It is safe for concurrent use.
type Console struct {
	Style
	// Live is whether it is a terminal that can redraw a line.
	Live bool

	file *os.File
	mu   sync.Mutex
	line []byte // the status line on the screen, if any
}

// NewConsole returns the console that writes to file.
func NewConsole(file *os.File) *Console {
	live := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && enableEscapes(file)
	return &Console{Style: Style{Color: live && os.Getenv("NO_COLOR") == ""}, Live: live, file: file}
}

// Write puts whole lines above the status line.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == nil {
		return c.file.Write(lines)
	}
	if _, err := c.file.WriteString(eraseLine + string(lines) + string(c.line) + eraseRest + "\r"); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// draw replaces the status line, or with nil removes it. The cursor rests at
// its start and never moves up, so that neither an echoed ^C nor a resized
// window can make it erase anything else.
func (c *Console) draw(line []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == nil && line == nil {
		return nil
	}
	text := eraseLine
	if c.line = line; line != nil {
		text = "\r" + string(line) + eraseRest + "\r"
	}
	_, err := c.file.WriteString(text)
	return err
}

// ShowStatus keeps a status line on a live console until stop is called.
func (c *Console) ShowStatus(name string, stats func() gale.Stats) (stop func()) {
	var m meter
	fill := func(w io.Writer, space decor.Statistics) error {
		return drawStatus(w, name, m.read(stats()), space.AvailableWidth, c.Style)
	}
	progress := mpb.New(mpb.WithConsoleWriter(&frames{Console: c}), mpb.WithRefreshRate(drawInterval))
	_, _ = progress.Add(0, mpb.BarFillerFunc(fill), mpb.BarFillerTrim()) // fails only after Shutdown
	return sync.OnceFunc(func() {
		progress.Shutdown()
		_ = c.draw(nil)
	})
}

// frames is the console as mpb draws on it.
type frames struct {
	*Console
	next bytes.Buffer
}

func (f *frames) ReadFrom(r io.Reader) (int64, error) { return f.next.ReadFrom(r) }
func (f *frames) IsTerminal() bool                    { return true }

// GetTermSize spares the last column, where terminals differ on wrapping.
func (f *frames) GetTermSize() (width, height int, err error) {
	if width, _, err = term.GetSize(int(f.file.Fd())); err != nil || width == 0 {
		width = 80
	}
	return width - 1, 1, nil
}

func (f *frames) Flush(int) error {
	defer f.next.Reset()
	return f.draw(bytes.Clone(bytes.TrimSuffix(f.next.Bytes(), []byte("\n"))))
}

// LogProgress logs the figures of the status line now and then, until stop is called.
func LogProgress(logger *slog.Logger, stats func() gale.Stats) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var logging sync.WaitGroup
	logging.Go(func() {
		var m meter
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for tick := time.Second; ; tick += time.Second {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if r := m.read(stats()); tick%logInterval == 0 {
				logger.Info("progress", r.attributes()...)
			}
		}
	})
	return func() {
		cancel()
		logging.Wait()
	}
}

func (r reading) attributes() []any {
	all := []any{"state", r.state, "records", r.records, "per_second", int64(r.rate), "failed", r.failed, "dead_letters", r.deadLetters}
	if r.sized {
		all = append(all, "percent", int(r.share*100))
	}
	if r.left > 0 {
		all = append(all, "left", r.left.Round(time.Second))
	}
	if r.waitingFor != "" {
		all = append(all, "outage", r.waitingFor)
	}
	return all
}
