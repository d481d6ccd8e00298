package tail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/table"
)

const (
	// MaxSize is the highest limit on a record's size.
	MaxSize = 1 << 30

	blockSize     = 64 << 10
	blocksPerTurn = 16 // of one followed file, while others wait
	maxOpen       = 32
	minPoll       = 100 * time.Millisecond
	maxPoll       = time.Second
	// settleTime is how long a rotated file must be still before its writer is taken to have left it.
	settleTime = 5 * time.Second
)

// Config says what to read, and how.
type Config struct {
	Patterns  []string
	Exclude   []string // absolute paths
	Follow    bool
	Charset   *charset.Charset
	MaxSize   int
	KeepBlank bool
	Table     *table.Search // nil unless the files have headers
	JSON      bool          // records are JSON objects, which may span lines

	// Stored says that positions outlive the run. Otherwise a file that is named twice is read twice.
	Stored bool
	// Exact makes it an error to deliver anything again.
	Exact bool

	Logger *slog.Logger
	Report func(error) // is told of data that is gone
}

// Reader reads the files of a Config. It is for one goroutine.
type Reader struct {
	Config
	// Order counts the records that were given.
	Order int64

	ctx       context.Context
	directory string
	piped     bool
	endured   map[string]time.Time // when each error was last reported

	entries []*entry // oldest first
	gone    []File   // oldest first
	lastID  int64
	open    []*entry // least recently read first
	turn    int      // index of the entry being read
	served  int      // blocks in this turn

	begun      bool // a survey has been finished
	surveyed   bool // and none is needed before reading
	nextSurvey time.Time
	rotated    map[string]rotation // by path, for a while
	revision   int
	unread     int64

	scratch    []byte
	ahead      []byte // the window being cut, with what follows the end that a replay sets
	currencies map[string]string
	records    []frame.Record
}

// entry is a file with what is known of it in this run.
type entry struct {
	File
	name    string
	pipe    bool
	wanted  bool        // it is among this run's input
	seen    fs.FileInfo // nil until its content has been checked
	ready   bool        // it may have records
	settled bool        // it will not grow
	orphan  bool        // only the open descriptor leads to it
	doubts  int         // surveys in a row that missed it
	warned  bool
	changed time.Time
	charset *charset.Charset
	content *content
	recent  []byte // the last bytes before the mark, to notice a file that is written anew
	until   int64  // if not 0, the offset at which the file is taken to end
	counted int64  // bytes on disk that have been read
}

// Open returns a reader that goes on from the given positions. It checks that
// the patterns match; the files are not looked into before Next. The context
// bounds all the reader's calls.
func Open(ctx context.Context, config Config, from []File) (*Reader, error) {
	directory, err := os.Getwd()
	if err != nil {
		return nil, fileError(".", err)
	}
	r := &Reader{Config: config, ctx: ctx, directory: directory}
	files, err := r.list(true)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		switch {
		case file.info != nil:
		case r.Exact:
			return nil, fileError(file.name, errors.New("a pipe cannot be read again after a crash; save its data to a file"))
		case r.Follow && len(r.Patterns) > 1:
			return nil, fileError(file.name, errors.New("a pipe cannot be followed beside files; give it a spout of its own"))
		default:
			r.Follow, r.piped = false, true // a pipe is followed until it is closed
		}
	}
	r.Restart(from)
	return r, nil
}

// Restart makes the reader go on from other positions.
func (r *Reader) Restart(from []File) {
	r.Close()
	*r = Reader{Config: r.Config, Order: r.Order, ctx: r.ctx, directory: r.directory, piped: r.piped, endured: map[string]time.Time{}, rotated: map[string]rotation{}}
	for _, file := range from {
		if r.lastID = max(r.lastID, file.ID); file.Gone {
			r.gone = append(r.gone, file)
		} else {
			r.entries = append(r.entries, &entry{File: file, name: file.Path})
		}
	}
}

// Close releases the open files.
func (r *Reader) Close() {
	for len(r.open) > 0 {
		r.shut(r.open[0])
	}
}

// Files returns where each file stands, after all the blocks returned so far.
func (r *Reader) Files() []File {
	files := make([]File, 0, len(r.entries)+len(r.gone))
	for _, e := range r.entries {
		if !e.pipe {
			files = append(files, e.File)
		}
	}
	return append(files, r.gone...)
}

// layouts has that of every known file, or nil.
func (r *Reader) layouts() iter.Seq[*Layout] {
	return func(yield func(*Layout) bool) {
		for _, file := range r.Files() {
			if !yield(file.Layout) {
				return
			}
		}
	}
}

// Revision rises when Files changes other than by a block.
func (r *Reader) Revision() int { return r.revision }

// Unread returns how many bytes on disk are known to be left.
func (r *Reader) Unread() int64 { return r.unread }

// Idle returns how long it is until Next may have more, after it had nothing.
func (r *Reader) Idle() time.Duration { return time.Until(r.nextSurvey) }

// Finite reports whether it is known how much there is to read.
func (r *Reader) Finite() bool { return !r.Follow && !r.piped }

// Look brings Files and Unread up to date, if it is time to.
func (r *Reader) Look() error {
	if !r.Follow && r.surveyed || r.Idle() > 0 {
		return nil
	}
	err := r.newSurvey().run()
	if err != nil && r.endure(err) {
		r.nextSurvey = time.Now().Add(maxPoll)
		return nil
	}
	return err
}

// endure reports whether err is to be waited out. Once following has begun,
// the system's errors are: a mount may be away, or a new log not yet readable.
func (r *Reader) endure(err error) bool {
	if _, system := errors.AsType[syscall.Errno](err); !system || !r.Follow || !r.begun {
		return false
	}
	now := time.Now()
	maps.DeleteFunc(r.endured, func(_ string, at time.Time) bool { return now.Sub(at) > time.Minute })
	if _, known := r.endured[err.Error()]; !known {
		r.endured[err.Error()] = now
		r.Report(fmt.Errorf("%w; trying again", err))
	}
	return true
}

// Next returns a block of at most limit records, perhaps of none. It returns nil
// if there is nothing for now, and io.EOF when files that are read once are done.
func (r *Reader) Next(limit int) (*Block, error) {
	if err := r.Look(); err != nil || !r.surveyed {
		return nil, err
	}
	for range len(r.entries) + 1 {
		if r.turn >= len(r.entries) {
			r.turn = 0
		}
		if len(r.entries) > 0 && r.entries[r.turn].ready {
			e := r.entries[r.turn]
			block, err := r.read(e, limit)
			if errors.Is(err, errChanged) {
				r.shut(e)
				e.ready, e.seen, r.surveyed, r.nextSurvey = false, nil, false, time.Now().Add(doubtDelay)
				return nil, nil
			}
			if err != nil {
				if err = fileError(e.name, err); !r.endure(err) {
					return nil, err
				}
				r.shut(e)
				e.ready, e.seen = false, nil
			}
			if !e.ready && (!r.Follow || e.Packed) {
				r.shut(e)
			}
			if block != nil {
				if r.served++; r.Follow && r.served >= blocksPerTurn && !e.Packed && e.Origin == "" {
					r.turn, r.served = r.turn+1, 0
				}
				return block, nil
			}
		}
		r.turn, r.served = r.turn+1, 0
	}
	if r.Follow {
		return nil, nil
	}
	return nil, io.EOF
}

// use opens an entry if need be, closing the one that has been idle the longest.
func (r *Reader) use(e *entry) (err error) {
	if e.content == nil {
		if e.pipe {
			e.content = openPipe(r.ctx, e.Path)
		} else if e.content, err = reopen(e.Path, e.Identity); err != nil {
			return err
		}
	}
	r.open = append(slices.DeleteFunc(r.open, func(other *entry) bool { return other == e }), e)
	if len(r.open) > maxOpen {
		if i := slices.IndexFunc(r.open, func(other *entry) bool { return !other.orphan }); i >= 0 && r.open[i] != e {
			r.shut(r.open[i])
		}
	}
	return nil
}

func (r *Reader) shut(e *entry) {
	if e.content != nil {
		e.content.close()
		e.content = nil
		r.open = slices.DeleteFunc(r.open, func(other *entry) bool { return other == e })
	}
}
