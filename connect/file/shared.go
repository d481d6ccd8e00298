package file

import (
	"cmp"
	"io"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/gale/gale"
)

// shared holds what the tasks of one component have in common, from the first
// one's prepare to the last one's Close.
type shared[V io.Closer] struct {
	mu    sync.Mutex
	inUse map[[2]string]*share[V]
}

type share[V any] struct {
	value V
	users int
}

func (s *shared[V]) acquire(task gale.Task, open func() (V, error)) (_ V, release func() error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{task.Topology, task.Component}
	held := s.inUse[key]
	if held == nil {
		held = &share[V]{}
		if held.value, err = open(); err != nil {
			return held.value, nil, err
		}
		if s.inUse == nil {
			s.inUse = map[[2]string]*share[V]{}
		}
		s.inUse[key] = held
	}
	held.users++
	return held.value, sync.OnceValue(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if held.users--; held.users > 0 {
			return nil
		}
		delete(s.inUse, key)
		return held.value.Close()
	}), nil
}

func absolute(path string) string {
	full, _ := filepath.Abs(path) // without a working directory, opening the path will fail
	return cmp.Or(full, path)
}

// loggerOf allows for a Task made by hand.
func loggerOf(task gale.Task) *slog.Logger {
	if task.Logger == nil {
		return slog.Default()
	}
	return task.Logger
}
