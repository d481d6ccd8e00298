package file

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
	"github.com/gale/gale/internal/retry"
)

const (
	readAhead = 8 // blocks
	// maxOpenBytes bounds the memory of long records, which the engine only counts.
	maxOpenBytes = 128 << 20
	saveEvery    = 250 * time.Millisecond
)

// feed reads blocks on a goroutine of its own, for all the tasks of a spout.
type feed struct {
	task    gale.Task // carries the gauges for all
	finite  bool
	store   *positionFile // or nil
	stop    context.CancelFunc
	running sync.WaitGroup
	queue   chan *openBlock
	freed   chan struct{}
	ahead   func(*tail.Block) (work func(), result any) // nil if the tasks decode

	// These belong to the reading goroutine.
	reader *tail.Reader
	newest int64 // file id

	saving sync.Mutex // is taken before mu

	mu        sync.Mutex
	wakeUps   []chan struct{}
	err       error // follows the queue
	progress  progress
	openBytes int
	unread    int64 // these three are bytes on disk
	open      int64
	done      int64
}

func openFeed(task gale.Task, config tail.Config, positions string, ahead func(*tail.Block) (func(), any)) (_ *feed, err error) {
	f := &feed{task: task, ahead: ahead, queue: make(chan *openBlock, max(readAhead, 2*runtime.GOMAXPROCS(0))), freed: make(chan struct{}, 1), progress: progress{}}
	var from []tail.File
	if positions != "" {
		if f.store, from, err = openPositions(positions); err != nil {
			return nil, err
		}
		config.Stored, config.Exclude = true, f.store.paths()
	}
	ctx, stop := context.WithCancel(context.Background())
	reader, err := tail.Open(ctx, config, from)
	if f.stop = stop; err != nil {
		stop()
		return nil, errors.Join(err, f.store.close())
	}
	f.reader, f.finite = reader, reader.Finite()
	f.running.Go(func() {
		defer reader.Close()
		f.end(f.read(ctx))
	})
	if f.store != nil {
		f.running.Go(func() { f.keepSaving(ctx) })
	}
	return f, nil
}

func (f *feed) read(ctx context.Context) error {
	for ctx.Err() == nil {
		block, err := f.reader.Next(math.MaxInt32)
		p, saveErr := f.note(ctx, block)
		switch {
		case err != nil || saveErr != nil:
			return cmp.Or(saveErr, err)
		case block == nil:
			select {
			case <-time.After(f.reader.Idle()):
			case <-ctx.Done():
			}
		case len(block.Records) > 0:
			if f.ahead != nil && len(block.Text) >= worthHelp {
				var work func()
				work, p.decoded = f.ahead(block)
				f.running.Go(work)
			}
			if err := f.send(ctx, p); err != nil {
				return err
			}
		}
	}
	return io.EOF
}

// note takes in what the reader has found. A new file is saved before any of it
// is emitted, since a later run only looks among the rotated names for files that it knows.
func (f *feed) note(ctx context.Context, block *tail.Block) (*openBlock, error) {
	f.mu.Lock()
	p, news := f.admit(block), false
	for _, file := range f.reader.Changes() {
		f.progress.file(file)
		news, f.newest = news || file.ID > f.newest, max(f.newest, file.ID)
	}
	f.unread = f.reader.Unread()
	f.publish()
	f.mu.Unlock()
	if !news {
		return p, nil
	}
	return p, retry.Outages(ctx, nil, f.save)
}

func (f *feed) admit(block *tail.Block) *openBlock {
	if block == nil {
		return nil
	}
	p := &openBlock{Block: block, open: len(block.Records)}
	if f.store != nil && !block.Pipe {
		p.acked = make([]bool, p.open)
		f.progress.add(p)
	}
	if f.openBytes += len(p.Text); p.open > 0 {
		f.open += p.Weight
	} else {
		f.done += p.Weight
	}
	return p
}

// send queues a block, and waits until there is memory for another. Meanwhile
// it keeps an eye on followed files, which go on growing and rotating.
func (f *feed) send(ctx context.Context, p *openBlock) error {
	for queue := f.queue; ; {
		var look <-chan time.Time
		if f.reader.Follow {
			look = time.After(f.reader.Idle())
		}
		select {
		case queue <- p:
			queue = nil
		case <-f.freed:
		case <-look:
			err := f.reader.Look()
			if _, saveErr := f.note(ctx, nil); err != nil || saveErr != nil {
				return cmp.Or(saveErr, err)
			}
		case <-ctx.Done():
			return nil
		}
		if queue == nil {
			f.mu.Lock()
			f.wakeTasks()
			full := f.openBytes > maxOpenBytes
			f.mu.Unlock()
			if !full {
				return nil
			}
		}
	}
}

func (f *feed) subscribe() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	wake := make(chan struct{}, 1)
	f.wakeUps = append(f.wakeUps, wake)
	return wake
}

func (f *feed) wakeTasks() {
	for _, wake := range f.wakeUps {
		signal(wake)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (f *feed) end(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
	f.wakeTasks()
}

// take returns the next block if there is one, and otherwise the error if no more will come.
func (f *feed) take() (*openBlock, error) {
	f.mu.Lock()
	err := f.err
	f.mu.Unlock()
	select {
	case p := <-f.queue:
		return p, nil
	default:
		return nil, err
	}
}

func (f *feed) finish(p *openBlock) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.acked != nil {
		f.progress.remove(p)
	}
	f.openBytes, f.open, f.done = f.openBytes-len(p.Text), f.open-p.Weight+p.shown, f.done+p.Weight-p.shown
	f.publish()
	signal(f.freed)
}

// finishPart counts some bytes of an open block as done.
func (f *feed) finishPart(bytes int64) {
	if bytes == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open, f.done = f.open-bytes, f.done+bytes
	f.publish()
}

func (f *feed) publish() { setGauges(f.task, f.finite, f.done, f.open+f.unread) }

func setGauges(task gale.Task, finite bool, done, left int64) {
	task.SetGauge(gale.GaugeLagBytes, float64(left))
	if finite {
		task.SetGauge(gale.GaugeInputDone, float64(done))
		task.SetGauge(gale.GaugeInputTotal, float64(done+left))
	}
}

func (f *feed) keepSaving(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(saveEvery):
		}
		// On a full disk the older positions stand, so reading can go on.
		if err := f.save(); err != nil && !errors.Is(err, gale.ErrOutage) {
			f.end(err)
			f.stop()
		}
	}
}

func (f *feed) save() error {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.mu.Lock()
	files := f.progress.positions()
	f.mu.Unlock()
	err := f.store.save(files)
	if err == nil || errors.Is(err, gale.ErrOutage) {
		f.task.SetOutage(err)
	}
	return err
}

func (f *feed) Close() error {
	f.stop()
	f.running.Wait()
	if f.store == nil {
		return nil
	}
	return errors.Join(f.save(), f.store.close())
}
