package tally

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/gale/gale/job/internal/record"
)

func zone(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// Santiago skips midnight and repeats the hour before it, Havana repeats midnight, and Apia skipped a day.
func TestDaysBeginWhenTheDateChanges(t *testing.T) {
	for name, year := range map[string]int{"Europe/Berlin": 2026, "America/Santiago": 2026, "America/Havana": 2026, "Pacific/Apia": 2011, "Australia/Lord_Howe": 2060, "Asia/Tokyo": 1949} {
		plan, last := &Plan{Every: 24 * time.Hour, Zone: zone(t, name)}, new(span)
		var start time.Time
		for at := time.Date(year, 1, 1, 0, 0, 0, 0, plan.Zone); at.Year() <= year+1; at = at.Add(30 * time.Minute) {
			if at.YearDay() != start.YearDay() || start.IsZero() {
				start = at
			}
			for _, cache := range []*span{last, new(span)} {
				if got := plan.bucket(record.OfTime(at), cache).Time(); !got.Equal(start) {
					t.Fatalf("%s: %v is in the day from %v, want %v", name, at, got.In(plan.Zone), start)
				}
			}
		}
	}
}

func TestShortBucketsThroughClockChanges(t *testing.T) {
	for _, c := range []struct {
		zone     string
		every    time.Duration
		at, want string
	}{
		{"Europe/Berlin", time.Hour, "2026-10-25T02:30:00+02:00", "2026-10-25T02:00:00+02:00"},
		{"Europe/Berlin", time.Hour, "2026-10-25T02:30:00+01:00", "2026-10-25T02:00:00+01:00"},
		{"Europe/Berlin", 6 * time.Hour, "2026-10-25T05:59:00+01:00", "2026-10-25T00:00:00+02:00"},
		{"Europe/Berlin", 2 * time.Hour, "2026-03-29T03:30:00+02:00", "2026-03-29T03:00:00+02:00"},
		{"Asia/Kolkata", time.Hour, "2026-01-01T00:10:00+05:30", "2026-01-01T00:00:00+05:30"},
	} {
		plan := &Plan{Every: c.every, Zone: zone(t, c.zone)}
		at, _ := time.Parse(time.RFC3339, c.at)
		if got := plan.bucketText(plan.bucket(record.OfTime(at), new(span))).Text; got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
	if Shifts(zone(t, "Europe/Berlin"), time.Hour) || !Shifts(zone(t, "Europe/London"), 24*time.Hour) || !Shifts(zone(t, "Asia/Kolkata"), time.Hour) {
		t.Error("Shifts is wrong")
	}
}
