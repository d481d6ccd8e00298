package file

import (
	"errors"
	"time"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/container"
)

// ContainerLine is a line that a container has written, or with [RecordStart] several.
type ContainerLine struct {
	Text   string    `json:"line"`
	Stream string    `json:"stream"` // stdout or stderr
	Time   time.Time `json:"time"`   // of its first piece
}

// ContainerLog is the format of Docker's JSON logs, and of the CRI logs of Kubernetes.
// The pieces into which the runtime has cut a long line are joined. It is only for reading.
func ContainerLog() Format[ContainerLine] {
	return Format[ContainerLine]{
		framing: framing{container: true}, concurrent: true,
		unwrap: func(raw string, cs *charset.Charset) (ContainerLine, error) {
			p, err := container.Join(raw)
			if err == nil { // only now, since a piece may end inside a character
				p.Text, err = cs.Decode(p.Text)
			}
			return ContainerLine{p.Text, p.Stream, p.Time}, err
		},
		newWriter: func() (w writer[ContainerLine], _ error) {
			return w, errors.New("a container's log can only be read; write JSON Lines")
		},
	}
}
