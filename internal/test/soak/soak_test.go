package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
		return
	}
	// A program built with the race detector would sleep for a second at its exit.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

func TestShortSoak(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := soak([]string{"-duration", "2s", "-seed", "1"}, false, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"seed 1: no violation", "trial 1, long-lived", "trial 2, long-lived", `[1-9]\d*  ` + countResults, `[1-9]\d*  ` + countLives, `[1-9]\d*  ` + countStateRows} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the summary lacks %q:\n%s", want, &out)
		}
	}
}

func TestEachCheckCanFail(t *testing.T) {
	t.Parallel()
	once := script{records: 90, ending: byItself}
	long := script{records: 90, follow: true, ending: byStop, lasts: 100 * time.Millisecond, samples: wantedSamples}
	for name, c := range map[string]struct {
		batches bool
		defect  defect
		script  script
		want    error
	}{
		"sound":           {false, "", once, nil},
		"lost message":    {false, defectLose, once, errLost},
		"lost in a batch": {true, defectLose, once, errLost},
		"doubled result":  {true, defectDouble, once, errDoubled},
		"hang":            {false, defectHang, once, errHang},
		"heap":            {false, defectHeap, long, errHeap},
		"goroutines":      {false, defectGoroutines, long, errGoroutines},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial := &trial{seed: 1, batches: c.batches, defect: c.defect, patience: time.Minute, diskKind: fallbackDisk, dir: t.TempDir()}
			if c.want == errHang { //nolint:errorlint // it is the sentinel itself
				trial.patience = time.Second
			}
			if err := trial.run([]script{c.script}); !errors.Is(err, c.want) {
				t.Errorf("the trial ended with %v, want %v", err, c.want)
			}
		})
	}
}

func TestForgottenStateIsCaught(t *testing.T) {
	t.Parallel()
	trial := &stateTrial{dice: newDice(1, "state"), patience: time.Minute, counts: tally{}, order: stateOrder{Name: "t", Dir: t.TempDir()}, forget: true}
	if err := trial.run(); !errors.Is(err, errWrongRow) {
		t.Errorf("the trial ended with %v, want %v", err, errWrongRow)
	}
}

func TestSlowGrowthIsNotFlat(t *testing.T) {
	for perSample, want := range map[sample]error{{}: nil, {Heap: 50 << 10}: errHeap, {Goroutines: 1}: errGoroutines} {
		var samples []sample
		for i := range int64(90) {
			samples = append(samples, sample{5<<20 + i*perSample.Heap, 40 + i*perSample.Goroutines})
		}
		samples[80] = sample{50 << 20, 400} // a backlog is no leak
		if _, err := checkFlat(samples, 10*time.Minute); !errors.Is(err, want) {
			t.Errorf("growing by %+v gave %v, want %v", perSample, err, want)
		}
	}
}

func TestSeedFixesDesignAndSchedule(t *testing.T) {
	describe := func(seed uint64) string {
		trial := &trial{seed: seed}
		return fmt.Sprint(trial.design(), trial.schedule())
	}
	if first := describe(7); first != describe(7) || first == describe(8) {
		t.Errorf("seed 7 gave\n%s\nand then\n%s\nand seed 8 gave\n%s", first, describe(7), describe(8))
	}
}

func TestEditsLeaveNoWrongTotal(t *testing.T) {
	t.Parallel()
	for acceptAll, want := range map[bool]error{false: nil, true: errWrongTotal} {
		trial := &editsTrial{dice: newDice(1, "edits"), dir: t.TempDir(), counts: tally{}, acceptAll: acceptAll}
		if err := trial.run(editRounds); !errors.Is(err, want) {
			t.Errorf("the trial ended with %v, want %v\n%s", err, want, strings.Join(trial.history, "\n"))
		}
	}
}
