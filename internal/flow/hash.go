package flow

// Hash is the running state of a key's hash. Its zero value is the empty key.
type Hash uint64

const (
	fnvOffset = 14695981039346656037
	fnvPrime  = 1099511628211
)

// HashField continues h, by FNV-1a, over the bytes of a field and its terminator.
func HashField[S string | []byte](h Hash, field S, terminator byte) Hash {
	x := uint64(h) ^ fnvOffset
	for i := range len(field) {
		x = (x ^ uint64(field[i])) * fnvPrime
	}
	return Hash((x^uint64(terminator))*fnvPrime ^ fnvOffset)
}

// Sum finishes the hash. FNV's high bits are weak for short keys, so they are mixed.
func (h Hash) Sum() uint64 {
	x := uint64(h) ^ fnvOffset
	return (x ^ x>>32) * 0x9E3779B97F4A7C15
}

// Owner maps the hash onto n places.
func (h Hash) Owner(n int) int { return int(h.Sum() >> 32 * uint64(n) >> 32) }

// runnerUp is a second place, different from Owner if n allows.
func (h Hash) runnerUp(n int) int {
	return (h.Owner(n) + 1 + int(h.Sum()>>16&0xFFFF)%max(n-1, 1)) % n
}
