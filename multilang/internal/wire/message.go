package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/gale/gale/multilang/internal/nonfinite"
)

// The streams and the component that Storm keeps for itself.
const (
	HeartbeatStream = "__heartbeat"
	TickStream      = "__tick"
	SystemComponent = "__system"
)

// Message is any frame after the host's handshake, in either direction. Values
// and ids stay JSON text, so that no digit is lost. They may have a bare NaN or Infinity.
type Message struct {
	Command     string            `json:"command"`
	ID          json.RawMessage   `json:"id"` // nil for null
	Component   string            `json:"comp"`
	Stream      string            `json:"stream"`
	Task        int               `json:"task"`
	Tuple       []json.RawMessage `json:"tuple"`
	Anchors     Anchors           `json:"anchors"`
	NeedTaskIDs *bool             `json:"need_task_ids"`
	Text        json.RawMessage   `json:"msg"`
	Level       any               `json:"level"`
	Name        string            `json:"name"`
	Params      json.RawMessage   `json:"params"`
	Pid         json.RawMessage   `json:"pid"`
	// Busy, in a sync, is gale's addition: the heartbeat has overtaken tuples
	// that the child has not started on. Storm ignores it.
	Busy bool `json:"busy"`

	// Tasks is not nil if the frame is the answer to an emit.
	Tasks []int `json:"-"`
}

// Anchors is a list of ids, which may be written as one id alone.
type Anchors []json.RawMessage

// UnmarshalJSON takes either form.
func (a *Anchors) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		*a = Anchors{append(json.RawMessage(nil), text...)}
		return nil
	}
	return json.Unmarshal(text, (*[]json.RawMessage)(a))
}

// Parse decodes a frame that came from [Reader.Next].
func Parse(frame []byte) (*Message, error) {
	m := new(Message)
	var into any = m
	if frame[0] == '[' {
		into = &m.Tasks
	}
	err := json.Unmarshal(frame, into)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		if masked, n := nonfinite.Respell(frame, nonfinite.Words, masks); n > 0 {
			err = json.Unmarshal(masked, into)
			m.unmask()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is no multilang message (%w); send other output to stderr", Excerpt(frame), err)
	}
	if m.Command == "emit" && m.Tuple == nil {
		return nil, fmt.Errorf("the emit %s has no \"tuple\"", Excerpt(frame))
	}
	if string(m.ID) == "null" {
		m.ID = nil
	}
	return m, nil
}

// masks are zeros as nobody spells them. They stand for NaN and the infinities while a frame is split up.
var masks = nonfinite.Spelling{"0E+0000000001", "0E+0000000002", "0E+0000000003"}

func (m *Message) unmask() {
	texts := []*json.RawMessage{&m.ID, &m.Text, &m.Params}
	for i := range m.Tuple {
		texts = append(texts, &m.Tuple[i])
	}
	for _, text := range texts {
		if *text != nil {
			*text, _ = nonfinite.Respell(*text, masks, nonfinite.Words)
		}
	}
}

// WantsTasks reports whether an emit is to be answered with its targets.
func (m *Message) WantsTasks() bool {
	return m.Task == 0 && (m.NeedTaskIDs == nil || *m.NeedTaskIDs)
}

// Said is the text of a log or error message.
func (m *Message) Said() (text string) {
	if json.Unmarshal(m.Text, &text) != nil {
		return string(m.Text)
	}
	return text
}

// AppendString appends s as a JSON string. Like Storm it leaves non-ASCII text
// unescaped. Bytes that are not UTF-8 become U+FFFD.
func AppendString(to []byte, s string) []byte {
	to = append(to, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			to = append(to, '\\', byte(r))
		case r < ' ' || r == '\u0085' || r == '\u2028' || r == '\u2029': // some readers break lines at these
			to = fmt.Appendf(to, `\u%04x`, r)
		default:
			to = utf8.AppendRune(to, r)
		}
	}
	return append(to, '"')
}

// AppendTasks appends the answer to an emit.
func AppendTasks(to []byte, tasks []int) []byte {
	to = append(to, '[')
	for i, task := range tasks {
		if i > 0 {
			to = append(to, ',')
		}
		to = strconv.AppendInt(to, int64(task), 10)
	}
	return append(to, ']')
}

// Handshake is the host's first frame.
type Handshake struct {
	Conf    map[string]any `json:"conf"`
	Context Context        `json:"context"`
	PidDir  string         `json:"pidDir"`
}

// Context tells a child where it runs.
type Context struct {
	Task         int                            `json:"taskid"`
	Component    string                         `json:"componentid"`
	Components   map[int]string                 `json:"task->component"`
	Streams      []string                       `json:"streams"`
	OutputFields map[string][]string            `json:"stream->outputfields"`
	Targets      map[string]map[string]Grouping `json:"stream->target->grouping"`
	Sources      map[string]map[string]Grouping `json:"source->stream->grouping"`
	SourceFields map[string]map[string][]string `json:"source->stream->fields"`
}

// Grouping is a subscription's grouping, by Storm's name for it.
type Grouping struct {
	Type   string   `json:"type"`
	Fields []string `json:"fields,omitempty"`
}

// The keys of Storm's configuration that mean something to gale.
const (
	ConfName           = "topology.name"
	ConfMessageTimeout = "topology.message.timeout.secs"
	ConfTimeoutsOn     = "topology.enable.message.timeouts"
	ConfMaxPending     = "topology.max.spout.pending"
	ConfTickPeriod     = "topology.tick.tuple.freq.secs"
)
