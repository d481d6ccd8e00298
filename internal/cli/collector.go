package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// garbageRoom is the garbage that a small heap may gather between two collections.
// A job keeps little and makes garbage for each record, so by Go's default it would collect all the time.
const garbageRoom = 52 << 20

// gcPercent lets a large heap grow by two thirds. Much of it is text, which is cheap to mark.
func gcPercent(live uint64) int {
	return int(min(max(100*garbageRoom/max(live, 1), 66), 400))
}

// paceCollector keeps the garbage collector at gcPercent, unless the user has set its pace.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		setPace([]metrics.Sample{{Name: "/gc/heap/live:bytes"}})
	}
})

// setPace runs again after each collection, which finds its new object dead.
func setPace(live []metrics.Sample) {
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), setPace, live)
}
