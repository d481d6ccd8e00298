// Package jsonscan finds the wanted values of a JSON object in one pass, and allocates nothing.
//
// It is a short cut, which refuses nothing itself. What it takes is valid JSON in
// UTF-8. The rest, and some rare forms that are valid, it leaves to a full decoder,
// which also says what is wrong.
package jsonscan

import (
	"strings"
	"sync/atomic"

	"github.com/gale/gale/internal/swar"
)

// Keys is the set of keys that a reader wants. It is safe for concurrent use.
//
// Most records of an input have the same keys in the same order. So it remembers the
// leads that it has met, as a tree, and checks one that comes again by comparing two words.
type Keys struct {
	names []string
	fold  bool
	// first and next chain the names of one hash, by their places from 1.
	first [256]int32
	next  []int32

	leads atomic.Pointer[lead]
	known atomic.Int32
}

// lead is the text before a value, from the value before it or from the opening brace on.
type lead struct {
	words, masks [2]uint64 // its first 16 bytes
	text         string
	key          int
	next         atomic.Pointer[lead] // the first that has followed it
	other        atomic.Pointer[lead] // one that has stood in its place
}

// These bound the tree, for input whose keys are data.
const (
	maxLeads    = 1024
	maxOthers   = 8
	maxLeadSize = 128
)

const unwanted = -1 // in place of a key

// NewKeys returns the set of some distinct names. With fold they match in any letter case, and must be ASCII.
func NewKeys(names []string, fold bool) *Keys {
	k := &Keys{names: names, fold: fold, next: make([]int32, len(names))}
	for i, name := range names {
		k.next[i], k.first[hash(name)] = k.first[hash(name)], int32(i+1)
	}
	return k
}

// hash is the same for both cases of an ASCII letter.
func hash(name string) uint8 {
	if name == "" {
		return 0
	}
	return uint8(len(name))*29 + (name[0]|0x20)*7 + (name[len(name)-1] | 0x20)
}

func (k *Keys) place(key string) int {
	for i := k.first[hash(key)]; i != 0; i = k.next[i-1] {
		if name := k.names[i-1]; name == key || k.fold && strings.EqualFold(name, key) {
			return int(i - 1)
		}
	}
	return unwanted
}

// Scan shows found each value of a wanted key, with the key's place, in the order of
// the text. It reports whether the text is just one object, and found has taken them all.
func (k *Keys) Scan(text string, found func(key int, kind Kind, raw string) bool) bool {
	for at, expected := 0, &k.leads; ; {
		var l *lead
		if expected != nil {
			l = expected.Load()
		}
		if at+16 <= len(text) {
			s := text[at : at+16]
			for x, y := swar.Word(s), swar.Word(s[8:]); l != nil; l = l.other.Load() {
				if (x^l.words[0])&l.masks[0]|(y^l.words[1])&l.masks[1] == 0 && (len(l.text) <= 16 || strings.HasPrefix(text[at:], l.text)) {
					break
				}
			}
		} else if at > 0 && text[at:] == "}" {
			return true
		} else {
			for l != nil && !strings.HasPrefix(text[at:], l.text) {
				l = l.other.Load()
			}
		}
		var key, start int
		if l != nil {
			key, start, expected = l.key, at+len(l.text), &l.next
		} else {
			name, spelled, end, closed := leadEnd(text, at, at == 0)
			if closed || end == failed || spelled == escaped || spelled == beyondASCII && k.fold { // it may stand for a wanted key
				return closed && end == len(text)
			}
			key, start = k.place(name), end
			expected = k.learn(expected, text[at:end], key)
		}

		kind := Plain
		if byteAt(text, start) == '"' {
			for at = start + 1; at+8 <= len(text); at += 8 { // plainEnd, without the call
				if marks := specials(swar.Word(text[at : at+8])); marks != 0 {
					at += swar.First(marks)
					break
				}
			}
			if byteAt(text, at) == '"' {
				at++
			} else {
				at, kind = stringEnd(text, at)
			}
		} else if at = digitsEnd(text, start); at > start && text[start] != '0' && (byteAt(text, at) == ',' || byteAt(text, at) == '}') {
			kind = Number
		} else {
			start = skipSpace(text, start)
			at, kind = valueEnd(text, start, 0)
		}
		if at == failed || key != unwanted && !found(key, kind, text[start:at]) {
			return false
		}
	}
}

// learn adds a lead to those expected in one place, and returns the place after it, or nil.
func (k *Keys) learn(expected *atomic.Pointer[lead], text string, key int) *atomic.Pointer[lead] {
	if expected == nil || len(text) > maxLeadSize || k.known.Load() >= maxLeads {
		return nil
	}
	for range maxOthers {
		if l := expected.Load(); l != nil {
			expected = &l.other
			continue
		}
		l := &lead{text: strings.Clone(text), key: key}
		for i := range min(len(text), 16) {
			l.words[i/8] |= uint64(text[i]) << (i % 8 * 8)
			l.masks[i/8] |= 0xFF << (i % 8 * 8)
		}
		if expected.CompareAndSwap(nil, l) {
			k.known.Add(1)
			return &l.next
		}
	}
	return nil
}
