package tail

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"
)

// The reader surveys without pause, so it sees each rotation at every stage.
func TestRotationDuringSurveys(t *testing.T) {
	const generations, linesEach = 12, 150
	for _, pattern := range []string{"app.log", "app.log*"} {
		for _, byCopy := range []bool{false, true} {
			t.Run(fmt.Sprint(pattern, "/", byCopy), func(t *testing.T) {
				w := newWorld(t, pattern)
				w.clock = time.Time{}
				w.write("app.log", "")
				w.want("")
				done := make(chan struct{})
				defer func() { <-done }()
				go func() {
					defer close(done)
					for g := range generations {
						for i := 0; i < linesEach; i += 10 {
							var text []byte
							for line := range 10 {
								text = fmt.Appendf(text, "%09d\n", g*linesEach+i+line)
							}
							w.write("app.log", string(text))
							time.Sleep(100 * time.Microsecond)
						}
						w.rotate(g, byCopy)
					}
				}()
				seen := map[int]bool{}
				for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
					ended := false
					select {
					case <-done:
						ended = true
					default:
					}
					if w.reader.surveyed {
						w.reader.nextSurvey = time.Time{}
					} else {
						time.Sleep(w.reader.Idle())
					}
					block, err := w.reader.Next(1000)
					w.must(err)
					for i := 0; block != nil && i < len(block.Records); i++ {
						n, err := strconv.Atoi(block.Raw(i))
						if w.must(err); seen[n] {
							t.Fatalf("line %d came again from %s; reports %q", n, block.Name, w.reports)
						}
						seen[n] = true
					}
					if ended && block == nil && w.reader.surveyed {
						break
					}
				}
				if len(seen) != generations*linesEach || w.reports != nil {
					t.Errorf("%d of %d lines came; reports %q", len(seen), generations*linesEach, w.reports)
				}
			})
		}
	}
}

func TestRotationWithinOneSurvey(t *testing.T) {
	for name, rotate := range map[string]func(*world){
		"copied":     func(w *world) { w.copy("app.log", "app.log.1"); w.truncate("app.log") },
		"renamed":    func(w *world) { w.rename("app.log", "app.log.1"); w.write("app.log", "") },
		"compressed": func(w *world) { w.write("app.log.1.gz", packed("a\nb\n")); w.remove("app.log"); w.write("app.log", "") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "app.log")
			w.write("app.log", "a\n")
			w.want("a")
			w.write("app.log", "b\n")
			s := w.reader.newSurvey()
			s.probe(w.path("app.log"))
			rotate(w)
			w.must(s.run())
			w.write("app.log", "c\n")
			w.want("b c")
			if w.reports != nil {
				t.Errorf("nothing was lost, and the reports are %q", w.reports)
			}
		})
	}
}

// rotate shifts the old logs along, and compresses the second.
func (w *world) rotate(old int, byCopy bool) {
	for g := old; g >= 2; g-- {
		w.rename(fmt.Sprint("app.log.", g, ".gz"), fmt.Sprint("app.log.", g+1, ".gz"))
	}
	if old > 0 {
		w.rename("app.log.1", "app.log.2")
		info, err := os.Stat(w.path("app.log.2"))
		w.must(err)
		path := w.path("app.log.2.gz")
		w.must(errors.Join(os.WriteFile(path, []byte(packed(w.content("app.log.2"))), 0o666), os.Chtimes(path, info.ModTime(), info.ModTime())))
		w.remove("app.log.2")
	}
	if byCopy {
		w.copy("app.log", "app.log.1")
		w.truncate("app.log")
	} else {
		w.rename("app.log", "app.log.1")
	}
}
