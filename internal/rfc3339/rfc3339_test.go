package rfc3339

import (
	"math/rand/v2"
	"testing"
	"time"
)

var usual = []string{"2026-01-31T09:05:00Z", "2024-02-29T23:59:59.999999999-23:59", "1900-02-28T00:00:00.5+01:00", "2000-12-31T10:20:30.040Z"}

func check(t *testing.T, text string) (taken bool) {
	t.Helper()
	seconds, nanos, ok := Read(text)
	if want := new(time.Time); ok && (want.UnmarshalText([]byte(text)) != nil || !want.Equal(time.Unix(seconds, int64(nanos)))) {
		t.Fatalf("%q is read as %v, want %v", text, time.Unix(seconds, int64(nanos)).UTC(), want)
	}
	return ok
}

func TestAgreesWithPackageTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		at := time.Date(1001+random.IntN(8997), 1, random.IntN(366), 0, 0, random.IntN(86400), random.IntN(1e9), time.FixedZone("", 900*(random.IntN(9)-4)))
		if text := at.Format(time.RFC3339Nano); !check(t, text) {
			t.Fatalf("%s is not taken", text)
		}
	}
	for _, text := range usual {
		for at := range len(text) + 1 {
			check(t, text[:at])
			for _, c := range "0123456789/:.,+-TZtz " {
				check(t, text[:at]+string(c)+text[at:])
				check(t, text[:at]+string(c)+text[min(at+1, len(text)):])
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range usual {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { check(t, text) })
}
