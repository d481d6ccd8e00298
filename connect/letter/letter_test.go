package letter_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
)

func TestLogFindsTheOpenLettersInAnyOrder(t *testing.T) {
	made := func(origin string) letter.Letter { return letter.Of(gale.DeadLetter{Origin: origin}) }
	open, closed, first := made("open"), made("closed"), made("first")
	first.Time = first.Time.Add(time.Hour) // from a machine whose clock is ahead
	all := []letter.Letter{open, open, closed, closed.Closing(), first, first.Closing(), made("second").Replacing(first)}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		log := letter.Log{}
		for _, l := range all {
			log.Add(l)
		}
		var got []string
		for _, l := range all {
			if log.Take(l) {
				got = append(got, l.Origin)
			}
		}
		if slices.Sort(got); !slices.Equal(got, []string{"open", "second"}) {
			t.Fatalf("the open letters are %q", got)
		}
	}
}
