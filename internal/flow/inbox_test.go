package flow

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestUrgentChunksOvertakeInOrder(t *testing.T) {
	in := NewInbox[int]()
	var got []int
	for v, how := range []delivery{queued, urgent, queued, urgent, urgent, queued} {
		in.push(&Chunk[int]{Values: []int{v}}, how)
		if v == 3 {
			got = append(got, in.Next(nil).Values[0])
		}
	}
	for c := in.Next(nil); c != nil; c = in.Next(c) {
		got = append(got, c.Values[0])
	}
	if want := []int{1, 3, 4, 0, 2, 5}; !slices.Equal(got, want) {
		t.Errorf("order: %v, want %v", got, want)
	}
}

func TestSendersWaitUntilHalfTheQueueIsFreeOrItIsShut(t *testing.T) {
	for _, c := range []struct{ size, chunks int }{{1, queuedChunks}, {maxChunk, queuedFullChunks}} {
		synctest.Test(t, func(t *testing.T) {
			in, watcher := NewInbox[int](), NewBell()
			in.Watch(watcher)
			fill := func() (pushes int, released chan struct{}) {
				for ; !in.Full(); pushes++ {
					in.push(&Chunk[int]{Values: make([]int, c.size)}, queued)
				}
				released = make(chan struct{}, 1)
				go func() { in.WaitRoom(); released <- struct{}{} }()
				return pushes, released
			}
			pushes, released := fill()
			taken := 0
			for synctest.Wait(); len(released) == 0; synctest.Wait() {
				in.Next(nil)
				taken++
			}
			if pushes != c.chunks || taken != c.chunks/2 || len(watcher) != 1 || in.Fill() > 0.5 {
				t.Errorf("full at %d chunks, free after %d, rings %d, fill %v", pushes, taken, len(watcher), in.Fill())
			}

			_, released = fill()
			synctest.Wait()
			in.Shut()
			<-released
			before := in.Pushed()
			if in.push(&Chunk[int]{Values: make([]int, c.size)}, queued); in.Pushed() != before || in.Full() {
				t.Error("a shut inbox took a chunk")
			}
		})
	}
}

func TestSparesOfABurstAreLetGo(t *testing.T) {
	in, c := NewInbox[int](), new(Chunk[int])
	made := map[*Chunk[int]]bool{}
	pass := func(depth int) {
		for range depth {
			c = in.push(c, queued)
			made[c] = true
		}
		for done := in.Next(nil); done != nil; {
			done = in.Next(done)
		}
	}
	pass(queuedChunks)
	burst := len(made)
	for range 4 * trimEvery {
		pass(3)
	}
	if len(in.spare) > 4 || len(made) != burst {
		t.Errorf("at a depth of 3, %d spares are kept and %d chunks were made, want at most 4 and none", len(in.spare), len(made)-burst)
	}
}
