package state_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/state/statetest"
)

// A record is a key's letter and a time in seconds, such as "a12".
func keyOf(record string) string { return record[:1] }

func timeOf(record string) time.Time {
	var seconds int64
	_, _ = fmt.Sscan(record[1:], &seconds)
	return time.Unix(seconds, 0)
}

type memory struct {
	Count int
	Seen  state.Map[int]
	Log   state.List[string]
}

type (
	key    = state.Key[memory, string]
	driver = statetest.Driver[string, memory, string]
	fun    = state.Func[string, memory, string]
)

func drive(t *testing.T, f fun, test func(*driver)) {
	t.Helper()
	for _, failOnce := range []bool{false, true} {
		statetest.Run(t, statetest.Setup[string, memory, string]{Func: f, Key: keyOf, Time: timeOf, Lateness: 10 * time.Second, FailOnce: failOnce}, test)
	}
}

func equal(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func count(k *key, e event.Of[string]) error {
	k.Value.Count++
	k.Emit(fmt.Sprint(e.Value, "=", k.Value.Count))
	return nil
}

func TestValuesOutlastBatchesAndReplays(t *testing.T) {
	drive(t, fun{OnEvent: count}, func(d *driver) {
		equal(t, d.Send("a1", "b2", "a3"), "[a1=1 b2=1 a3=2]")
		equal(t, d.Send("a4"), "[a4=3]")
		equal(t, d.Value("a").Count, "3")
		equal(t, d.Value("c").Count, "0")
	})
}

func TestOrders(t *testing.T) {
	f := fun{
		OnEvent: func(k *key, e event.Of[string]) error {
			if e.Value == "a5" {
				k.SetTimer(e.Time.Add(time.Second))
				k.SetTimer(e.Time.Add(time.Second))
				k.SetTimer(e.Time.Add(2 * time.Second))
				k.CancelTimer(e.Time.Add(2 * time.Second))
			}
			k.Value.Log.Append(e.Value)
			return nil
		},
		OnTimer: func(k *key, _ state.Timer) error {
			k.Value.Log.Append("timer")
			return nil
		},
	}
	for order, want := range map[state.Order]string{
		state.InSourceOrder: "[a5 a9 a1 timer a7]", state.InTimeOrder: "[a1 a5 timer a7 a9]",
	} {
		f.Order = order
		for size := 1; size <= 5; size++ {
			drive(t, f, func(d *driver) {
				for batch := range slices.Chunk([]string{"a5", "a9", "a1", "b16", "a7"}, size) {
					d.Send(batch...)
				}
				d.End()
				value := d.Value("a")
				equal(t, slices.Collect(value.Log.All()), want)
			})
		}
	}
}

func TestClockTimersFireOnceWithoutInput(t *testing.T) {
	drive(t, fun{
		OnEvent: func(k *key, _ event.Of[string]) error { k.SetClockTimer(k.Clock().Add(time.Hour)); return nil },
		OnTimer: func(k *key, _ state.Timer) error { k.Emit(k.Name); return nil },
	}, func(d *driver) {
		d.Send("a1")
		equal(t, d.Wait(59*time.Minute), "[]")
		equal(t, d.Wait(time.Minute), "[a]")
		equal(t, d.Wait(time.Hour), "[]")
	})
}

func TestRepeatingTimerEndsWithTheInput(t *testing.T) {
	drive(t, fun{
		OnEvent: func(k *key, e event.Of[string]) error { k.SetTimer(e.Time); return nil },
		OnTimer: func(k *key, timer state.Timer) error {
			k.Emit(fmt.Sprint(k.Name, timer.At.UTC().Unix()))
			k.SetTimer(timer.At.Add(20 * time.Second))
			return nil
		},
	}, func(d *driver) {
		equal(t, d.Send("a0", "b55"), "[a0 a20 a40]")
		equal(t, d.End(), "[b55 a60]")
	})
}

func TestTimeToLive(t *testing.T) {
	drive(t, fun{OnEvent: count, TTL: 20 * time.Second}, func(d *driver) {
		equal(t, d.Send("a0", "a20", "a41"), "[a0=1 a20=2 a41=1]")
		d.Send("b71")
		equal(t, d.Value("a").Count, "1")
		d.Send("b72")
		equal(t, d.Value("a").Count, "0")
	})
}

func TestPermanentErrorCostsOneEvent(t *testing.T) {
	drive(t, fun{OnEvent: func(k *key, e event.Of[string]) error {
		if e.Value == "a2" {
			return gale.Permanent(errors.New("odd"))
		}
		return count(k, e)
	}}, func(d *driver) {
		equal(t, d.Send("a1", "a2", "a3"), "[a1=1 a3=2]")
		if len(d.Letters) != 1 || d.Letters[0].Value != "a2" {
			t.Errorf("the letters are %+v", d.Letters)
		}
	})
}

func TestCollectionsGrowShrinkAndAreReplaced(t *testing.T) {
	drive(t, fun{OnEvent: func(k *key, e event.Of[string]) error {
		switch command := strings.Fields(e.Value)[1]; command {
		case "drop":
			k.Value.Log.DropFirst(48)
			k.Value.Seen.Delete("7")
		case "clear":
			k.Value = memory{}
		default:
			k.Value.Log.Append(command)
			*k.Value.Seen.At(command)++
		}
		return nil
	}}, func(d *driver) {
		shows := func(want string) {
			t.Helper()
			v := d.Value("a")
			seven, _ := v.Seen.Get("7")
			equal(t, fmt.Sprint(v.Log.Len(), v.Seen.Len(), seven, slices.Collect(v.Log.All())[max(v.Log.Len()-2, 0):]), want)
		}
		for i := range 50 {
			d.Send(fmt.Sprint("a1 ", i))
		}
		d.Send("a1 7")
		shows("51 50 2 [49 7]")
		d.Send("a1 drop", "a1 7")
		shows("4 50 1 [7 7]")
		d.Send("a1 clear", "a1 x")
		shows("1 1 0 [x]")
		d.Send("a1 clear")
		shows("0 0 0 []")
	})
}
