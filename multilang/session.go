package multilang

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/multilang/internal/child"
	"github.com/gale/gale/multilang/internal/wire"
)

const (
	// exitGrace is how long a child gets to exit once its stdin or stdout has closed.
	exitGrace = 2 * time.Second
	// maxUnsent is the most bytes that wait for a child's stdin, but for one tuple.
	maxUnsent = 1 << 20
	// maxUnreadAnswers is how many bytes of task ids a child may leave unread.
	maxUnreadAnswers = 16 << 20
	maxGauges        = 100
	longestError     = 4096
)

// session is the life of one subprocess.
type session struct {
	host    *host
	process *child.Process
	in      *wire.Reader
	out     *wire.Writer

	// reads is odd while we wait for a frame. Only that time counts as silence: a
	// child that is held up by the bolts downstream is not hung.
	reads     atomic.Uint64
	hung      atomic.Bool
	heartbeat atomic.Pointer[func()]
	over      chan struct{}
	watching  sync.WaitGroup

	answer    []byte
	lastError string // the child's own, unless it has acked something since
	succeeded bool   // it exited with status 0
}

func (h *host) startSession() (*session, error) {
	cmd := exec.Command(h.command[0], h.command[1:]...)
	cmd.Dir = h.dir
	cmd.Env = append(cmd.Environ(), h.env...)
	process, err := child.Start(cmd, func(line string) { h.task.Logger.Info(line, "from", "stderr") })
	if err != nil {
		return nil, err
	}
	s := &session{
		host: h, process: process, over: make(chan struct{}),
		in: wire.NewReader(process, h.maxFrameSize), out: wire.NewWriter(process.Stdin),
	}
	s.watching.Go(s.watch)
	return s, nil
}

func (s *session) shakeHands() error {
	handshake := s.host.handshake
	handshake.PidDir = s.process.Dir
	var frame strings.Builder
	encoder := json.NewEncoder(&frame)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(handshake); err != nil {
		return err
	}
	s.out.Send([]byte(strings.TrimSpace(frame.String())))
	// Log lines from here on do not put off the timeout.
	s.reads.Add(1)
	defer s.reads.Add(1)
	for {
		m, err := s.parseNext()
		if err != nil || m.Pid != nil {
			return err
		}
		if !s.note(m) {
			return errors.New(`its first message has no "pid"`)
		}
	}
}

func (s *session) parseNext() (*wire.Message, error) {
	frame, err := s.in.Next()
	if err != nil {
		return nil, err
	}
	m, err := wire.Parse(frame)
	if err == nil && m.Command == "" && m.Pid == nil {
		return nil, fmt.Errorf(`%s has no "command"; send other output to stderr`, wire.Excerpt(frame))
	}
	return m, err
}

// read waits for a message.
func (s *session) read() (*wire.Message, error) {
	s.reads.Add(1)
	defer s.reads.Add(1)
	return s.parseNext()
}

// watch sends heartbeats, and kills a child that is silent or does not exit when
// it should. It counts ticks, not time, so a suspended machine is no silence.
func (s *session) watch() {
	period := min(time.Second, s.host.timeout/8)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	closing, runOver := s.host.closing.Done(), s.host.task.Context().Done()
	var lastReads uint64
	var silence time.Duration
	var graceOver <-chan time.Time
	for {
		select {
		case <-ticker.C:
			if reads := s.reads.Load(); reads != lastReads || reads%2 == 0 {
				lastReads, silence = reads, 0
			} else if silence += period; silence >= s.host.timeout {
				s.hung.Store(true)
				s.process.Kill()
			}
			if beat := s.heartbeat.Load(); beat != nil {
				(*beat)()
			}
		case <-closing:
			closing, graceOver = nil, time.After(exitGrace)
			s.out.Close()
		case <-graceOver:
			s.process.Kill()
		case <-runOver:
			runOver = nil
			s.process.Kill()
		case <-s.over:
			return
		}
	}
}

// end ends the child after the conversation has ended with err, and says what happened.
func (s *session) end(err error) error {
	ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, os.ErrDeadlineExceeded)
	s.out.Close()
	if ended {
		select {
		case <-s.process.Exited():
		case <-time.After(exitGrace):
			ended, err = false, errors.New("it closed its stdout")
		}
	}
	close(s.over)
	s.watching.Wait()
	stderr, status := s.process.End()
	<-s.out.Done()
	s.succeeded = status == nil
	switch {
	case s.hung.Load():
		err = fmt.Errorf("it was silent for %v and was killed; if it is only slow, raise multilang.HangTimeout", s.host.timeout)
	case ended:
		err = cmp.Or(status, errors.New("exit status 0"))
	}
	if s.lastError != "" {
		err = fmt.Errorf("%w; it reported: %s", err, s.lastError)
	}
	if stderr != "" {
		err = fmt.Errorf("%w; its stderr ends: %s", err, stderr)
	}
	return err
}

var logLevels = map[any]slog.Level{
	0.0: slog.LevelDebug - 4, 1.0: slog.LevelDebug, 2.0: slog.LevelInfo, 3.0: slog.LevelWarn, 4.0: slog.LevelError,
}

// note deals with the commands that spouts and bolts share, and reports whether m is one.
func (s *session) note(m *wire.Message) bool {
	task := s.host.task
	switch m.Command {
	case "log":
		level := slog.LevelInfo
		if number, ok := m.Level.(float64); ok {
			level = logLevels[number]
		}
		task.Logger.Log(context.Background(), level, m.Said())
	case "error":
		text := strings.TrimSpace(m.Said())
		if len(text) > longestError { // a traceback ends with what matters
			text = "..." + strings.ToValidUTF8(text[len(text)-longestError:], "")
		}
		s.lastError = text
		task.ReportError(errors.New(text))
	case "metrics":
		value, err := strconv.ParseFloat(string(m.Params), 64)
		if gauges := s.host.gauges; err == nil && (gauges[m.Name] || len(gauges) < maxGauges) {
			gauges[m.Name] = true
			task.SetGauge(m.Name, value)
		} else {
			task.Logger.Debug("metric", "name", m.Name, "params", string(m.Params))
		}
	default:
		return false
	}
	return true
}

// answerEmit sends the ids of the tasks that got an emit.
func (s *session) answerEmit(tasks []int) error {
	if s.out.Unsent()-s.host.maxFrameSize > maxUnreadAnswers {
		return errors.New(`it does not read the task ids that answer its emits; read them, or set "need_task_ids" to false`)
	}
	s.answer = wire.AppendTasks(s.answer[:0], tasks)
	s.out.Send(s.answer)
	return nil
}

// ring wakes whoever waits on a channel with a buffer of one.
func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
