package wire

import "hash/maphash"

const (
	recentSlots = 1 << 14
	// recentLength bounds what the slots keep alive. Longer strings are seldom keys.
	recentLength = 32
)

// NewDecoder returns Decode for one goroutine at a time. A short string that crosses
// on its own is mostly a key, and comes again: one that was seen lately costs no allocation.
func (c Codec) NewDecoder() func(data []byte) (any, error) {
	if !c.plainText {
		return c.Decode
	}
	seed, recent := maphash.MakeSeed(), new([recentSlots]any)
	return func(data []byte) (any, error) {
		if len(data) > recentLength {
			return string(data), nil
		}
		slot := &recent[maphash.Bytes(seed, data)%recentSlots]
		if known, ok := (*slot).(string); !ok || known != string(data) {
			*slot = string(data)
		}
		return *slot, nil
	}
}
