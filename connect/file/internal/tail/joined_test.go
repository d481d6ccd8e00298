package tail

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/connect/file/internal/container"
)

func joinedWorld(t *testing.T, follow, wrapped bool, start string) *world {
	w := newWorld(t, "app.log")
	w.clock = time.Now().Add(-10 * time.Second)
	w.write("app.log", "")
	if w.config.Follow, w.config.Exact, w.config.Container = follow, true, wrapped; start != "" {
		w.config.Start = regexp.MustCompile(start)
	}
	w.restart()
	return w
}

func (w *world) describe(b *Block) (records []string) {
	for i, record := range b.Records {
		text := b.Raw(i)
		if p, err := container.Join(text); err == nil {
			text = p.Text
		}
		if record.Oversized {
			text = "OVERSIZED"
		} else if b.Late(i) {
			text = "LATE " + text
		}
		records = append(records, fmt.Sprintf("%d:%s", b.Line(i), strings.ReplaceAll(text, "\n", "|")))
	}
	return records
}

// records reads what there is, or as far as the first block with records.
func (w *world) records(limit int, once bool) (got []string) {
	for w.reader.nextSurvey = (time.Time{}); !once || len(got) == 0; {
		b, err := w.reader.Next(limit)
		if errors.Is(err, io.EOF) || err == nil && b == nil && w.reader.surveyed {
			break
		}
		if w.must(err); b != nil {
			got = append(got, w.describe(b)...)
		}
	}
	return got
}

func (w *world) wantRecords(want ...string) {
	w.Helper()
	if got := w.records(1000, false); !slices.Equal(got, want) {
		w.Fatalf("got %q, want %q", got, want)
	}
}

// waitOut makes the followed file one that has been still for a while.
func (w *world) waitOut(wait time.Duration) { w.reader.entries[0].changed = time.Now().Add(-wait) }

func criLines(lines ...string) (text string) {
	for _, l := range lines {
		text += "2026-01-31T09:05:" + l + "\n"
	}
	return text
}

func TestLastRecordOfAFollowedFile(t *testing.T) {
	w := joinedWorld(t, true, false, `^\d`)
	w.write("app.log", "banner\n1 a\n at x\n\n at y\n\n2 b\n at")
	w.wantRecords("1:banner", "2:1 a| at x|| at y")
	w.waitOut(time.Hour)
	w.wantRecords()
	w.write("app.log", " z\n")
	w.wantRecords()
	w.waitOut(settleTime)
	w.wantRecords("7:2 b| at z")
	w.restart()
	w.write("app.log", "\n at w\n3 c\n4 d\n")
	w.wantRecords("10:LATE  at w", "11:3 c")
}

func TestLastRecordOfARun(t *testing.T) {
	w := joinedWorld(t, false, false, `^\d`)
	for _, step := range [][]string{{"1 a\n at x", "1:1 a| at x"}, {"\n2 b\n", "3:2 b"}, {" at y\n3", "4:LATE  at y", "5:3"}, {"4\n5\n", "5:LATE 4", "6:5"}} {
		w.write("app.log", step[0])
		w.restart()
		w.wantRecords(step[1:]...)
	}
}

func TestPiecesWaitForTheNextRun(t *testing.T) {
	w := joinedWorld(t, false, true, "")
	w.write("app.log", criLines("00Z stdout F a", "00Z stdout P b", "00Z stderr F x"))
	w.wantRecords("1:a")
	w.write("app.log", criLines("00Z stdout F c", "00Z stdout P bye"))
	w.restart()
	w.wantRecords("2:bc", "3:x")
	w.must(os.Chtimes(w.path("app.log"), time.Time{}, time.Now().Add(-pieceTime)))
	w.restart()
	w.wantRecords("5:bye")
}

func TestSilentStreamDoesNotHoldUpTheOther(t *testing.T) {
	w := joinedWorld(t, true, true, `^\d`)
	w.write("app.log", criLines("00Z stderr F 1 a", "00Z stdout F 2", "01Z stderr F  at x", "07Z stdout F 3", "07Z stdout F 4"))
	w.wantRecords("1:1 a| at x", "2:2", "4:3")
}

// randomLog writes two streams' records among each other, and lists them in the order of their first lines.
func randomLog(random *rand.Rand, wrapped, byStart bool, maxSize int) (log string, want []string) {
	var queued [2][]string
	for line := 1; line < 40 || len(queued[0])+len(queued[1]) > 0; {
		s := 0
		if wrapped {
			s = random.IntN(2)
		}
		if len(queued[s]) == 0 && line >= 40 {
			continue
		}
		if len(queued[s]) == 0 {
			texts := []string{fmt.Sprint(line, " é")}
			for byStart && random.IntN(2) == 0 {
				texts = append(texts, []string{"", " at x"}[random.IntN(2)], " at y")
			}
			for _, text := range texts {
				if !wrapped {
					queued[s] = append(queued[s], text)
					continue
				}
				stream := []string{"stdout", "stderr"}[s]
				for len(text) > 1 && random.IntN(2) == 0 {
					queued[s], text = append(queued[s], "2026-01-31T09:05:00Z "+stream+" P "+text[:1]), text[1:]
				}
				queued[s] = append(queued[s], "2026-01-31T09:05:00Z "+stream+" F "+text)
			}
			if len(strings.Join(queued[s], "\n")) > maxSize {
				texts = []string{"OVERSIZED"}
			}
			want = append(want, fmt.Sprintf("%d:%s", line, strings.Join(texts, "|")))
		}
		log, queued[s], line = log+queued[s][0]+"\n", queued[s][1:], line+1
	}
	return log, want
}

func TestJoinedRecordsDependOnlyOnTheFile(t *testing.T) {
	for seed := range uint64(45) {
		random := rand.New(rand.NewPCG(seed, 0))
		wrapped, start := seed%3 > 0, []string{`^\d`, `^\d`, ""}[seed%3]
		maxSize := []int{20, 250, 100}[seed%3]
		log, want := randomLog(random, wrapped, start != "", maxSize)
		check := func(how string, got []string) {
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s:\n got %q\nwant %q\n%s", seed, how, got, want, log)
			}
		}

		w := joinedWorld(t, true, wrapped, start)
		w.config.MaxSize = maxSize
		var got []string
		for part := range slices.Chunk([]byte(log), len(log)/(5+random.IntN(10))) {
			w.write("app.log", string(part))
			w.restart()
			got = append(got, w.records(1+random.IntN(3), false)...)
		}
		w.waitOut(settleTime)
		check("followed as it grows", append(got, w.records(2, false)...))

		w = joinedWorld(t, false, wrapped, start)
		w.config.MaxSize, got = maxSize, nil
		w.write("app.log", log)
		var positions [][]File
		for more := true; more; {
			w.restart()
			positions = append(positions, w.files())
			batch := w.records(1+random.IntN(4), true)
			got, more = append(got, batch...), len(batch) > 0
		}
		check("with a restart after each batch", got)

		w.write("app.log", []string{" at z\n", criLines("00Z stdout F  at z", "00Z stderr F  at z")}[min(seed%3, 1)])
		got = nil
		for i := 1; i < len(positions); i++ {
			blocks, err := w.reader.Reread(positions[i-1], positions[i])
			w.must(err)
			for _, b := range blocks {
				got = append(got, w.describe(b)...)
			}
		}
		check("replayed after it has grown", got)
	}
}

func TestJoinedRecordsResumeAtAnyOfABlock(t *testing.T) {
	log, want := randomLog(rand.New(rand.NewPCG(1, 1)), true, true, 1<<20)
	w := joinedWorld(t, false, true, `^\d`)
	w.write("app.log", log)
	b := new(Block)
	for len(b.Records) == 0 {
		var err error
		b, err = w.reader.Next(1000)
		w.must(err)
	}
	for i := range b.Records {
		file := b.File
		file.Mark = b.Before(i)
		w.reader.Restart([]File{file})
		w.wantRecords(want[i:]...)
	}
}

func TestEditAboveRecordsOfSeveralLinesIsRefused(t *testing.T) {
	const rest = "2\n b\n3\n c\n4\n d\n5\n"
	w := joinedWorld(t, true, false, `^\d`)
	w.write("app.log", "1\n a\n"+rest)
	w.wantRecords("1:1| a", "3:2| b", "5:3| c", "7:4| d")
	w.truncate("app.log")
	w.write("app.log", "1\n A\n"+rest)
	w.restart()
	b, err := w.reader.Next(1)
	for b == nil && err == nil {
		b, err = w.reader.Next(1)
	}
	if !errors.Is(err, errRewritten) {
		t.Fatalf("got %v, want a refusal", err)
	}
}
