package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
)

func TestSnapshotOfATroubledRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := troubled()
		start(t, topology)
		time.Sleep(6500 * time.Millisecond)
		s := decode[snapshot](t, New(topology))

		byName := map[string]component{}
		for _, c := range s.Components {
			byName[c.Name] = c
		}
		want(t, "components", strings.Join(slices.Sorted(maps.Keys(byName)), ","), "constructor,keep,numbers,"+batchSpout+",slow")
		want(t, "edges", len(s.Edges), 3)
		want(t, "skew", byName["slow"].Skew, 2)
		want(t, "skew without keys", byName["keep"].Skew, 0)
		want(t, "lag", byName["numbers"].Gauges["lag"], 1234)
		want(t, "dead letters", byName["numbers"].DeadLetters, 1)

		records := byName[batchSpout]
		want(t, "records committed, failed and open", [3]int64{records.Acked, records.Failed, records.Pending}, [3]int64{2, 2, 2})
		want(t, "its task's", records.Tasks[0].Pending, 2)
		want(t, "the committer's", byName["constructor"].Acked, 6)
		want(t, "who refused the letter", byName["numbers"].RecentDeadLetters[0].Component, "slow")
		want(t, "records, with one batch emitted twice", records.Emitted, 6)
		want(t, "the coordinator's errors", len(records.Errors), 1)
		b := records.Lanes[0].Open[0]
		want(t, "the first open batch", fmt.Sprint(b.TxID, b.Attempt, " ", b.Phase), "2 1000002 committing")

		var texts []string
		for _, f := range s.Findings {
			texts = append(texts, f.Text)
		}
		for _, text := range []string{
			"A message from “numbers” has been open for 6s. “keep” holds it.",
			"A batch from “" + batchSpout + "” has been open for 6s. “constructor” holds it.",
		} {
			if !slices.Contains(texts[:2], text) {
				t.Errorf("the findings do not start with %q: %q", text, texts)
			}
		}
	})
}

// caller waits on other goroutines, four tuples at a time.
type caller struct{ calls sync.WaitGroup }

func (c *caller) Execute(_ context.Context, in gale.Tuple[int], out *gale.Output[gale.None]) error {
	async := out.Async(4)
	c.calls.Go(func() {
		time.Sleep(20 * time.Millisecond)
		async.Ack(in.Anchor)
	})
	return nil
}

func (c *caller) Close() error { c.calls.Wait(); return nil }

func TestAnAsyncBoltCanBeTheBottleneck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := gale.New("calls")
		numbers := gale.AddSpout(topology, "numbers", func(gale.Task) (*numberSpout, error) { return &numberSpout{}, nil })
		gale.AddBolt(topology, "call", numbers.Shuffle(), func(gale.Task) (*caller, error) { return &caller{}, nil })
		start(t, topology)
		time.Sleep(3010 * time.Millisecond)
		s := decode[snapshot](t, New(topology))
		if s.Components[0].Bottleneck || !s.Components[1].Bottleneck {
			t.Errorf("%+v", s.Components)
		}
	})
}

// fields adds the path and type of everything in a JSON value.
func fields(into map[string]bool, path string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for name, child := range v {
			if !strings.HasSuffix(path, ".gauges") {
				fields(into, path+"."+name, child)
			}
		}
	case []any:
		for _, child := range v {
			fields(into, path+"[]", child)
		}
	}
	into[fmt.Sprintf("%s %T", path, value)] = true
}

func TestFormatKeepsItsFieldsAndThePageKnowsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := troubled()
		start(t, topology)
		time.Sleep(6500 * time.Millisecond)
		h := New(topology)
		if body := ask(h, "GET", "/stats.json").Body.String(); !strings.Contains(body, `":null,"infinite":null,"lag":1234}`) {
			t.Errorf("NaN and infinite gauges are not null: %s", body)
		}
		fixture, err := os.ReadFile("testdata/stats-v1.json")
		if err != nil {
			t.Fatal(err)
		}
		var old any
		if err := json.Unmarshal(fixture, &old); err != nil {
			t.Fatal(err)
		}
		promised, present := map[string]bool{}, map[string]bool{}
		fields(promised, "", old)
		fields(present, "", decode[any](t, h))
		for field := range promised {
			want(t, field+" is there", present[field], true)
		}
		other := windowed()
		start(t, other)
		time.Sleep(time.Second)
		fields(present, "", decode[any](t, New(other, OpenLetters(lettersIn(someLetters(1))))))
		types := string(assets()["types.js"].content)
		for field := range present {
			path, _, _ := strings.Cut(field, " ")
			name := strings.TrimSuffix(path[strings.LastIndex(path, ".")+1:], "[]")
			want(t, path+" is in types.js", regexp.MustCompile(`\b`+name+`(:|\n)`).MatchString(types), true)
		}
	})
}

func TestWiringMistakesAreShown(t *testing.T) {
	topology := idle(func(gale.Task) {})
	gale.AddSpout(topology, "spout", gale.FromChan(make(chan int)))
	found := decode[snapshot](t, New(topology)).Findings
	if len(found) != 1 || found[0].Code != "wiring" || !strings.Contains(found[0].Detail, `"spout"`) {
		t.Errorf("findings %+v", found)
	}
}

func TestLongTextIsClipped(t *testing.T) {
	long := "x" + strings.Repeat("é", 1<<20)
	s := newSnapshot(gale.Stats{Components: []gale.ComponentStats{{Errors: []gale.ErrorStats{{Message: long}}}}})
	if got := s.Components[0].Errors[0].Message; len(got) > longestText+len("…") || !utf8.ValidString(got) {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-8:])
	}
}

func TestErrorsQuoteNoWholeRecord(t *testing.T) {
	for cause, shown := range map[string]string{
		`bolt "the first bolt": "alice,1970-01-01" does not match "x"`: `bolt "the first bolt": "alice,19…" does not match "x"`,
		`"{\"card\":4111111111111111}" is not valid`:                   `"{\"card\…" is not valid`,
		`cannot save {"name":"alice","a":{"b":1}}: no room`:            `cannot save {…}: no room`,
		`bad line "alice ` + strings.Repeat("x", 3000) + `"`:           `bad line "alice xx…"`,
		`field "customer_name" of "/var/log/app.log" is missing`:       `field "customer_name" of "/var/log/app.log" is missing`,
	} {
		c := newSnapshot(gale.Stats{Components: []gale.ComponentStats{{
			Name: "the first bolt", Tasks: []gale.TaskStats{{Outage: cause}},
			Errors: []gale.ErrorStats{{Message: cause}}, RecentDeadLetters: []gale.DeadLetterStats{{Cause: cause}},
			Lanes: []gale.LaneStats{{Open: []gale.BatchStats{{Cause: cause}}}},
		}}}).Components[0]
		for _, got := range []string{c.Outage, c.Errors[0].Message, c.RecentDeadLetters[0].Cause, c.Lanes[0].Open[0].Cause} {
			want(t, "shown", got, shown)
		}
	}
}

func TestHowARunHasEnded(t *testing.T) {
	for _, c := range []struct {
		err              error
		outcome, finding string
	}{
		{nil, "finished", "note state "},
		{context.Canceled, "stopped", "note state "},
		{errors.Join(context.Canceled, errors.New("no room")), "failed", "problem failed context canceled\nno room"},
	} {
		s := newSnapshot(gale.Stats{State: gale.StateStopped, Err: c.err})
		want(t, "outcome", string(s.Outcome), c.outcome)
		want(t, "finding", fmt.Sprint(s.Findings[0].Level, " ", s.Findings[0].Code, " ", s.Findings[0].Detail), c.finding)
	}
}
