package window

import (
	"errors"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Period is a unit of the calendar.
type Period string

// The periods. A week begins on Monday.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
)

// Calendar returns a window for each day, week or month in a zone. A day begins
// at its first instant, also where the clocks skip midnight, so it may have 23 or 25 hours.
func Calendar[T, A any](period Period, zone *time.Location, a Aggregate[T, A]) state.Func[T, Slices[A], Result[A]] {
	var mistake error
	if zone == nil || zone.String() == "Local" || period != Day && period != Week && period != Month {
		mistake = errors.New("a calendar needs Day, Week or Month, and a named zone such as time.UTC or one from time.LoadLocation")
	}
	return fixed(calendar{period, zone}, a, newFunc[Slices[A]](a, mistake, "each %s in %v", period, zone))
}

type calendar struct {
	period Period
	zone   *time.Location
}

func (c calendar) slice(at event.Time) event.Time {
	start, _ := c.first(at)
	return start
}

func (c calendar) first(at event.Time) (start, end event.Time) {
	local := at.UTC().In(c.zone)
	year, month, day := local.Date()
	months, days := 0, 1
	switch c.period {
	case Week:
		day, days = day-(int(local.Weekday())+6)%7, 7
	case Month:
		day, months, days = 1, 1, 0
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	start, end = c.dayStart(date), c.dayStart(date.AddDate(0, months, days))
	if at >= end { // the clocks went back across midnight, after the next day had begun
		return end, c.dayStart(date.AddDate(0, 2*months, 2*days))
	}
	return start, end
}

// dayStart returns the first instant at which the zone's clock shows a date, given in UTC, or a later one.
func (c calendar) dayStart(date time.Time) event.Time {
	for at := date.Add(-24 * time.Hour).In(c.zone); ; {
		_, offset := at.Zone()
		_, change := at.ZoneBounds()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		if change.IsZero() || midnight.Before(change) {
			return max(event.TimeOf(midnight), event.TimeOf(at))
		}
		// At the turn of a year the rules may end a span where it began.
		if !change.After(at) {
			change = at.Add(time.Hour)
		}
		at = change
	}
}
