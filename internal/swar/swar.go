// Package swar lets a loop look at eight bytes of a text at once.
package swar

import "math/bits"

// Ones times a byte is a word of eight such bytes, and Tops has the top bit of each.
const (
	Ones = 0x0101010101010101
	Tops = 0x80 * Ones
)

// Word returns the first eight bytes, the first of them lowest.
func Word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// First returns the place of the first byte that is not zero, or 8.
func First(word uint64) int { return bits.TrailingZeros64(word) >> 3 }
