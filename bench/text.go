package main

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

const textBytes = 40_000_000

// text is the input of the word counts, in memory, with its true word counts.
type text struct {
	name   string
	lines  []string // without line ends
	book   []string // what the lines repeat
	bytes  int64
	words  int64
	counts map[string]int64
}

// loadText repeats the file, or a seeded book, whole, up to the size asked for.
func loadText(s settings) (*text, error) {
	size := int(math.Ceil(s.scale * textBytes))
	name, book := s.input, ""
	if s.input == "" {
		name, book = "seeded text", seededBook(min(size, bookBytes))
	} else {
		content, err := os.ReadFile(s.input)
		if err != nil {
			return nil, fmt.Errorf("-input: %w", err)
		}
		if !utf8.Valid(content) {
			return nil, fmt.Errorf("-input: %s is not UTF-8 text; convert it first", s.input)
		}
		book = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(content), "\uFEFF"))
	}
	if strings.TrimSpace(book) == "" {
		return nil, fmt.Errorf("-input: %s has no words; give a text file", s.input)
	}

	lines := strings.Split(strings.TrimSuffix(book, "\n"), "\n")
	return newText(name, lines, len(lines)*((size+len(book)-1)/len(book))), nil
}

// newText returns n lines, going round and round a book.
func newText(name string, book []string, n int) *text {
	t := &text{name: name, book: book, lines: slices.Repeat(book, n/len(book)+1)[:n], counts: map[string]int64{}}
	for i, line := range book[:min(n, len(book))] {
		times := int64((n - i + len(book) - 1) / len(book))
		t.bytes += times * int64(len(line)+1)
		// Counted without the contenders' code, so that a fault there shows.
		for _, word := range strings.Fields(line) {
			t.counts[word] += times
			t.words += times
		}
	}
	return t
}

// resized returns n lines of the same book.
func (t *text) resized(n int) *text { return newText(t.name, t.book, max(n, 1)) }

// verify checks word counts against the true ones.
func (t *text) verify(counts map[string]int64) error {
	if maps.Equal(counts, t.counts) {
		return nil
	}
	for _, word := range slices.Sorted(maps.Keys(t.counts)) {
		if counts[word] != t.counts[word] {
			return fmt.Errorf("%q was counted %d times, want %d", word, counts[word], t.counts[word])
		}
	}
	return fmt.Errorf("%d distinct words were counted, want %d", len(counts), len(t.counts))
}

// The seeded book has the proportions of the King James Bible with one verse a
// line: 26 words a line, 4.4 letters a word, the commonest word at 7%, and some
// 60,000 distinct words in 4.4 MB.
const (
	bookBytes  = 4_400_000
	vocabulary = 250_000
	zipfPower  = 1.2
	zipfOffset = 2.5
)

func seededBook(size int) string {
	random := rand.New(rand.NewPCG(1, 0))
	ranks := rand.NewZipf(random, zipfPower, zipfOffset, vocabulary-1)
	words, taken := make([]string, vocabulary), map[string]bool{"": true}
	var book strings.Builder
	for book.Len() < size {
		length := min(max(int(24*math.Exp(0.43*random.NormFloat64())+0.5), 3), 90)
		for i := range length {
			rank := ranks.Uint64()
			if words[rank] == "" {
				for taken[words[rank]] {
					words[rank] = inventWord(random, rank)
				}
				taken[words[rank]] = true
			}
			if i > 0 {
				book.WriteByte(' ')
			}
			book.WriteString(words[rank])
		}
		book.WriteByte('\n')
	}
	return book.String()
}

// inventWord makes rarer words longer, as they are in prose.
func inventWord(random *rand.Rand, rank uint64) string {
	word := make([]byte, 2+int(0.42*math.Log(float64(rank+1))+2*random.Float64()))
	for i := range word {
		word[i] = 'a' + byte(random.IntN(26))
	}
	return string(word)
}
