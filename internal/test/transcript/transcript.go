// Package transcript keeps what goroutines write, for a test to read meanwhile.
package transcript

import (
	"strings"
	"sync"
)

// Text is safe for concurrent use. The zero Text is empty.
type Text struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *Text) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *Text) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
