package number

import (
	"fmt"
	"testing"

	"github.com/gale/gale/internal/test/mutate"
)

func TestTheShortCutAgreesWithTheFullReading(t *testing.T) {
	for _, seed := range []string{"-12.50", "0.5", "1234.5678"} {
		for text := range mutate.JSON(seed) {
			if got, want := fmt.Sprint(Inspect(text)), fmt.Sprint(inspectInFull(text)); got != want {
				t.Fatalf("%q shows %s, want %s", text, got, want)
			}
			for _, n := range []Notation{{}, {Mark: Assumed}, {Mark: ","}, {Mark: ",", Fixed: true}, {Mark: ".", Fixed: true, Currency: "EUR"}} {
				if got, want := fmt.Sprint(n.Read(text, true)), fmt.Sprint(n.readInFull(text, true)); got != want {
					t.Fatalf("%q with %+v: got %s, want %s", text, n, got, want)
				}
			}
		}
	}
}
