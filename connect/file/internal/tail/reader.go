package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/table"
)

const (
	// MaxSize is the highest limit on a record's size.
	MaxSize = 1 << 30

	blockSize = 64 << 10
	maxOpen   = 32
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
	Table     *table.Search  // nil unless the files have headers
	JSON      bool           // records are JSON objects, which may span lines
	Start     *regexp.Regexp // of the first line of a record, if it may have several
	Container bool           // lines are pieces in the log of a container

	// Stored says that positions outlive the run. Otherwise a file that is named twice is read twice.
	Stored bool
	// Exact makes it refuse to deliver anything again.
	Exact bool
	// Unfinished says that the files are followed in other runs, so a last line waits for its break in this one too.
	Unfinished bool

	Logger *slog.Logger
	Report func(error) // is told of data that is gone
	// Unmatched, if set, is told which followed patterns match no file, when that changes.
	Unmatched func([]string)
	// Progress, if set, is called often in work that gives no block.
	Progress func()
}

// Reader reads the files of a Config. It is for one goroutine.
type Reader struct {
	Config
	// Order counts the records that were given.
	Order int64

	ctx       context.Context
	directory string
	piped     bool
	unmatched []string
	endured   map[string]time.Time // when each error was last reported

	entries []*entry         // in the order of reading
	gone    []*entry         // remembered in case they come back
	copies  map[string]*File // by path
	lastID  int64
	changes map[int64]File
	open    []*entry // least recently read first
	turn    int      // index of the entry being read
	turnEnd int64    // its size when the turn began, or 0 before that
	unread  int64
	refusal error // for the next block

	begun    bool // a survey has been finished
	surveyed bool // and none is needed before reading
	schedule
	rotated map[string]rotation    // by path, for a while
	passed  map[string]fs.FileInfo // files that are no input, as they were when that was found

	scratch    []byte
	ahead      []byte // the window being cut, with what follows the end that a replay sets
	currencies map[string]string
	records    []frame.Record
}

// entry is a file with what is known of it in this run.
type entry struct {
	File
	noted   File // as Changes last had it
	name    string
	pipe    bool
	wanted  bool        // it is among this run's input
	seen    fs.FileInfo // nil until its content has been checked
	ready   bool        // it may have records
	settled bool        // it will not grow
	orphan  bool        // only the open descriptor leads to it
	doubts  int         // surveys in a row that missed it
	warned  bool
	peeked  bool // Pending has shown how it begins
	waits   int  // for the end of its last line
	changed time.Time
	still   time.Duration // how long it has not changed, at least
	charset *charset.Charset
	content *content
	archive *archive
	recent  []byte      // the last bytes before the mark, to notice a file that is written anew
	until   int64       // if not 0, the offset at which the file is taken to end
	after   frame.State // of the mark at until
	counted int64       // bytes on disk that have been read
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
	s := r.newSurvey()
	if err := s.list(true); err != nil {
		return nil, err
	}
	for _, file := range s.listed {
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
	*r = Reader{
		Config: r.Config, Order: r.Order, ctx: r.ctx, directory: r.directory, piped: r.piped, unmatched: r.unmatched,
		endured: map[string]time.Time{}, rotated: map[string]rotation{}, copies: map[string]*File{}, changes: map[int64]File{},
	}
	for _, file := range slices.SortedFunc(slices.Values(from), Compare) {
		r.lastID = max(r.lastID, file.ID)
		e := &entry{File: file, noted: file, name: file.Path}
		switch {
		case file.Copy:
			r.copies[file.Path] = &e.File
		case !file.Gone:
			r.entries = append(r.entries, e)
		case file.Mark != Mark{}:
			r.gone = append(r.gone, e)
		}
	}
}

// Close releases the open files.
func (r *Reader) Close() {
	for len(r.open) > 0 {
		r.shut(r.open[0])
	}
}

// Changes returns the positions that have changed since the last call, by id.
// They are as after all the blocks returned so far, and after whole surveys only.
func (r *Reader) Changes() []File {
	if len(r.changes) == 0 {
		return nil
	}
	files := slices.SortedFunc(maps.Values(r.changes), func(a, b File) int { return cmp.Compare(a.ID, b.ID) })
	r.changes = map[int64]File{}
	return files
}

func (r *Reader) note(e *entry) {
	if r.Stored && !e.pipe && e.File != e.noted {
		e.noted, r.changes[e.ID] = e.File, e.File
	}
}

// layouts has that of every known file, or nil.
func (r *Reader) layouts() iter.Seq[*Layout] {
	return func(yield func(*Layout) bool) {
		for _, e := range slices.Concat(r.entries, r.gone) {
			if !yield(e.Layout) {
				return
			}
		}
	}
}

func (r *Reader) progress() {
	if r.Progress != nil {
		r.Progress()
	}
}

// Unread returns how many bytes on disk are known to be left.
func (r *Reader) Unread() int64 { return r.unread }

// Finite reports whether it is known how much there is to read.
func (r *Reader) Finite() bool { return !r.Follow && !r.piped }

// endure reports whether err is to be waited out. Once following has begun,
// the system's errors are: a mount may be away, or a new log not yet readable.
func (r *Reader) endure(err error) bool {
	if !isSystemError(err) || !r.Follow || !r.begun {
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
			if block, err := r.takeTurn(r.entries[r.turn], limit); block != nil || err != nil || !r.surveyed {
				return block, err
			}
		}
		r.turn, r.turnEnd = r.turn+1, 0
	}
	if r.turn = 0; r.Follow {
		return nil, nil
	}
	return nil, io.EOF
}

// takeTurn reads from the entry whose turn it is. A followed file's turn lasts
// as far as the file went when it began, so that no writer can keep the others waiting.
func (r *Reader) takeTurn(e *entry, limit int) (*Block, error) {
	r.turnEnd = cmp.Or(r.turnEnd, e.Size)
	block, err := r.read(e, limit)
	switch {
	case errors.Is(err, errChanged):
		e.ready, e.seen, r.surveyed, r.nextSurvey = false, nil, false, time.Now().Add(doubtDelay)
	case err != nil:
		if err = fileError(e.name, err); !r.endure(err) {
			return nil, err
		}
		e.ready, e.seen = false, nil
		r.hurry()
	case r.Follow && block != nil && !e.Packed && !e.rotated() && e.Mark.Offset > r.turnEnd:
		r.turn, r.turnEnd = r.turn+1, 0
	}
	if err != nil || !e.ready && (!r.Follow || e.Packed) {
		r.shut(e)
	}
	return block, nil
}

// use opens an entry if need be, closing the one that has been idle the longest.
func (r *Reader) use(e *entry) (err error) {
	if e.Packed && e.archive == nil {
		if e.archive, err = r.checkArchive(e); err != nil {
			return err
		}
	}
	switch {
	case e.content != nil:
	case e.pipe:
		e.content = openPipe(r.ctx, e.Path)
	default:
		if e.content, err = reopen(e.Path, e.Identity); err != nil {
			return err
		}
		if e.content.packed != e.Packed {
			r.shut(e)
			return errChanged
		}
		if e.Packed {
			e.content.stream = io.LimitReader(e.content.stream, e.archive.sound)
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
