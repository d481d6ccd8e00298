package assign

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPartitionThatComesBackWaitsForItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, events := time.Now(), make(chan string, 10)
		note := func(event ...any) { events <- fmt.Sprint(time.Since(start), event) }
		Loop[string]{
			List: func() ([]string, error) {
				switch time.Since(start) / time.Second {
				case 1:
					return nil, fmt.Errorf("an outage: %w", io.EOF)
				case 2:
					return nil, nil
				case 9:
					return nil, io.EOF
				}
				return []string{"a"}, nil
			},
			Run: func(partition string, leave <-chan struct{}) bool {
				note("run", partition)
				<-leave
				time.Sleep(3 * time.Second)
				return false
			},
			Released: func(partition string, ending bool) { note("released", partition, ending) },
		}.Follow()
		close(events)
		var got []string
		for event := range events {
			got = append(got, event)
		}
		if want := []string{"0s [run a]", "5s [released a false]", "5s [run a]", "12s [released a true]"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestLoopEndsWhenAllHaveFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, released := time.Now(), 0
		Loop[time.Duration]{
			List:     func() ([]time.Duration, error) { return []time.Duration{time.Second, time.Minute}, nil },
			Run:      func(d time.Duration, _ <-chan struct{}) bool { time.Sleep(d); return true },
			Released: func(time.Duration, bool) { released++ },
		}.Follow()
		if took := time.Since(start).Truncate(time.Second); released != 2 || took != time.Minute {
			t.Errorf("%d were released after %v", released, took)
		}
	})
}
