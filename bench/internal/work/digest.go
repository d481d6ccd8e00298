package work

// Mix scrambles a number, as SplitMix64 does. Generators use it in place of a
// random source, so that any record can be made from its number alone.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Digest stands for a set of rows, in any order. Digest.java is the same in Java.
type Digest struct {
	Rows int64 `json:"rows"`
	Sum  int64 `json:"sum"`
}

// Add adds a row.
func (d *Digest) Add(fields ...int64) {
	var hash uint64
	for _, field := range fields {
		hash = Mix(hash ^ uint64(field))
	}
	d.Rows, d.Sum = d.Rows+1, d.Sum+int64(hash)
}

// Merge adds another's rows.
func (d *Digest) Merge(from Digest) { d.Rows, d.Sum = d.Rows+from.Rows, d.Sum+from.Sum }
