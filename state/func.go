package state

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gale/gale/event"
)

// Func is what a stateful bolt does. It has a value of type S for each key, which
// starts as the zero value. A key whose value is zero or empty, and that has no timer, takes no room.
//
// S is stored as CBOR, so its fields are exported and none is an interface, unless
// it has MarshalBinary and UnmarshalBinary. It is written whole when it changes,
// but for its own fields of type [Map], [List] and [Timeline].
//
// Several tasks call the functions at once, each for its own keys. They run again
// when a batch is replayed, so they must have no effect but through their [Key].
// An error marked with gale.Permanent makes a dead letter of the event or timer,
// and what the call had changed stays. Any other error, or a panic, replays the batch.
type Func[In, S, Out any] struct {
	OnEvent func(k *Key[S, Out], e event.Of[In]) error
	// OnTimer is called once for each timer. It may be nil if none is set.
	OnTimer func(k *Key[S, Out], t Timer) error
	Order   Order

	// TTL, if set, clears a key's value once time is more than this past the key's newest event.
	TTL time.Duration
	// ByClock gives events the time at which their batch was read, in place of their own.
	ByClock bool
	// CacheBytes bounds the memory that all tasks keep between batches. The rest is in the store alone. The default is 32 MiB.
	CacheBytes int
	// AllCores gives the bolt a task for each of GOMAXPROCS, unless gale.Parallelism is given too. At most 64 get keys.
	AllCores bool
	// Windows, if set, says how many windows a key has open, for the stats.
	Windows func(value *S) int

	// Name is what the state is stored under. The default is the bolt's name.
	Name string
	// Meaning says what the values stand for, such as a window's length. A run is
	// refused if the stored state has another.
	Meaning string
	// Migration converts values that were stored with another type.
	Migration Migration[S]
	// Mistake is reported at the start. It is for functions that make a Func from settings.
	Mistake error
}

// Order is the order in which one key gets its events and timers.
type Order int

const (
	// InSourceOrder delivers each event at once, in the order of its partition, after
	// the timers that were due when it was read. How several partitions interleave is not fixed.
	InSourceOrder Order = iota
	// InTimeOrder holds an event until the watermark has passed it. Events come by
	// time and then place, each after the timers up to its time. They are stored meanwhile, as S is.
	InTimeOrder
	// AnyOrder delivers a batch's events as they arrive, and then its timers. It is
	// the fastest, and right for a function whose results do not depend on the order.
	// With a TTL they would, so it then works as InTimeOrder.
	AnyOrder
)

// Timer is one that has become due.
type Timer struct {
	At      event.Time
	ByClock bool // it was set with SetClockTimer
}

const defaultCacheBytes = 32 << 20

func (f *Func[In, S, Out]) check() error {
	switch {
	case f.Mistake != nil:
		return f.Mistake
	case f.OnEvent == nil:
		return errors.New("OnEvent is nil; set it")
	case hasCollection(reflect.TypeFor[Out](), map[reflect.Type]bool{}):
		return fmt.Errorf("it emits %v, which has a Map, List or Timeline, and those are only lent to a call; copy the items to a slice or a map", reflect.TypeFor[Out]())
	case f.TTL < 0 || f.CacheBytes < 0:
		return fmt.Errorf("TTL is %v and CacheBytes %d, want 0 or more", f.TTL, f.CacheBytes)
	case f.Order < InSourceOrder || f.Order > AnyOrder:
		return fmt.Errorf("the order is %d, want InSourceOrder, InTimeOrder or AnyOrder", f.Order)
	}
	return nil
}
