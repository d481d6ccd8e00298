package gale

import (
	"encoding/binary"

	"github.com/gale/gale/internal/flow"
)

// Key decides which task a tuple goes to. Equal fields in the same order give
// the same Key in every process and every release. Different fields can collide,
// so a Key is no substitute for the fields in a map. The zero Key has no fields.
//
// A string or byte slice is encoded as its bytes and then 0xFF, an integer as 8
// bytes, big-endian, and then 0xFE. With x the 64-bit FNV-1a hash of all the
// fields' encodings in order, [Key.Hash] is (x ^ x>>32) * 0x9E3779B97F4A7C15.
// Of n tasks, the one at index (Hash>>32) * n >> 32 owns the key.
type Key struct{ hash flow.Hash }

const (
	endOfBytes   = 0xFF
	endOfInteger = 0xFE
)

// StringKey returns the key with the one field s.
func StringKey(s string) Key { return Key{}.AndString(s) }

// BytesKey returns the same key as StringKey(string(b)).
func BytesKey(b []byte) Key { return Key{}.AndBytes(b) }

// IntKey returns the key with the one field n.
func IntKey(n int64) Key { return Key{}.AndInt(n) }

// AndString returns k with one more field.
func (k Key) AndString(s string) Key { return Key{flow.HashField(k.hash, s, endOfBytes)} }

// AndBytes returns k with one more field.
func (k Key) AndBytes(b []byte) Key { return Key{flow.HashField(k.hash, b, endOfBytes)} }

// AndInt returns k with one more field.
func (k Key) AndInt(n int64) Key {
	var encoded [8]byte
	binary.BigEndian.PutUint64(encoded[:], uint64(n))
	return Key{flow.HashField(k.hash, encoded[:], endOfInteger)}
}

// Hash returns the key's hash.
func (k Key) Hash() uint64 { return k.hash.Sum() }

// Owner returns the index, from 0 to n-1, of the one task among n that owns the key.
func (k Key) Owner(n int) int { return k.hash.Owner(n) }
