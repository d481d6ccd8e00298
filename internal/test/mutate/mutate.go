// Package mutate makes texts that differ a little from a sound one, to compare a short cut with the full reader.
package mutate

import (
	"iter"
	"math/rand/v2"
)

// jsonMarks mean something in JSON, or stand next to a byte that does.
const jsonMarks = "\"\\{}[],:-+.019eEnu/ !#\t\r\n\x00\x1f\x7f\x80\xc3\xdc\xff"

// JSON gives the text, each of its beginnings, each change of one byte, and some of two.
func JSON(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		all := []string{text}
		for at := range len(text) + 1 {
			before, after := text[:at], text[min(at+1, len(text)):]
			all = append(all, before, before+after)
			for i := range len(jsonMarks) {
				all = append(all, before+jsonMarks[i:i+1]+after, before+jsonMarks[i:i+1]+text[at:])
			}
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 500 {
			changed := []byte(text)
			for range 2 {
				changed[random.IntN(len(changed))] = jsonMarks[random.IntN(len(jsonMarks))]
			}
			all = append(all, string(changed))
		}
		for _, changed := range all {
			if !yield(changed) {
				return
			}
		}
	}
}
