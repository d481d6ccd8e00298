package state

// keyOverhead is about the memory that a cached key takes beside its bytes, in a map that has just grown.
const keyOverhead = 176

// cache keeps keys in two generations. When the young one has half the bytes allowed, the old one goes.
type cache struct {
	young, old map[string]stored
	youngBytes int
	limit      int
	// complete says that the store has no key of this owner that the cache lacks.
	complete bool
}

func newCache(limit int, complete bool) cache {
	return cache{young: map[string]stored{}, limit: limit, complete: complete}
}

// take removes a key and returns it. known is false if only the store can tell.
func (c *cache) take(key string) (s stored, known bool) {
	if s, known = c.young[key]; known {
		delete(c.young, key)
		c.youngBytes -= sizeOf(key, s)
	} else if s, known = c.old[key]; known {
		delete(c.old, key)
	}
	return s, known || c.complete
}

// put adds a key that has been taken. Its name must be the cache's own.
func (c *cache) put(key string, s stored) {
	if s.row == nil {
		return
	}
	c.young[key] = s
	if c.youngBytes += sizeOf(key, s); c.youngBytes > c.limit/2 {
		c.complete = c.complete && len(c.old) == 0
		c.old, c.young, c.youngBytes = c.young, make(map[string]stored, len(c.young)), 0
	}
}

func sizeOf(key string, s stored) int {
	size := keyOverhead + len(key) + len(s.row)
	for _, t := range s.apart {
		size += t.bytes + t.len()*itemOverhead
	}
	return size
}
