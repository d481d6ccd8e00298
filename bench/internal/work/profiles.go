package work

import "encoding/binary"

// The job with large state counts each key's updates in a profile. Profiles.java is the same in Java.

const profileBytes = 768

// ProfileKey is the key of update i: first each key in turn, and then any.
func ProfileKey(keys, i int64) int64 {
	if i >= keys {
		i = int64(Mix(uint64(i))>>1) % keys
	}
	return int64(Mix(uint64(i)) >> 1)
}

// UpdateProfile counts an update in a key's profile, which it makes of bytes that
// do not compress. It returns the profile, and a number that depends on both of its ends.
func UpdateProfile(profile []byte, key int64) ([]byte, int64) {
	if profile == nil {
		profile = make([]byte, profileBytes)
		for at := 8; at < profileBytes; at += 8 {
			binary.BigEndian.PutUint64(profile[at:], Mix(uint64(key)+uint64(at)))
		}
	}
	count := binary.BigEndian.Uint64(profile) + 1
	binary.BigEndian.PutUint64(profile, count)
	return profile, int64(count + binary.BigEndian.Uint64(profile[profileBytes-8:]))
}

// ProfileAnswer is the digest of the numbers that n updates return.
func ProfileAnswer(keys, n int64) (rows Digest) {
	counts := map[int64]uint64{}
	for i := range n {
		key := ProfileKey(keys, i)
		counts[key]++
		rows.Add(int64(counts[key] + Mix(uint64(key)+profileBytes-8)))
	}
	return rows
}
