package parse

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // for machines without a zone database
)

var (
	// An offset decides, so a name after it is passed over: +0100 CET, or +01:00[Europe/Berlin].
	writtenOffset = regexp.MustCompile(`(?i)^(?:z|utc|gmt|(?:utc|gmt)?([+-])([0-9]{1,2}):?([0-5][0-9])?(?: *\(.*\)|\[.*\]| +[a-z]{3,5})?)$`)

	errNoZone = errors.New("has no time zone; set timezone, for example to UTC or Europe/Berlin")
)

// Zone returns the zone with a name such as Europe/Berlin, or with an offset such as +01:00.
// One name always gives the same pointer, and every spelling of UTC gives [time.UTC].
func Zone(name string) (zone *time.Location, err error) {
	switch offset, ok := offsetOf(name); {
	case ok && offset == 0:
		return time.UTC, nil
	case ok:
		zone = time.FixedZone(name, int(offset/time.Second))
	default:
		if zone, err = time.LoadLocation(name); err != nil {
			return nil, err
		}
	}
	first, _ := zones.LoadOrStore(name, zone)
	return first.(*time.Location), nil
}

var zones sync.Map // by name

func offsetOf(text string) (offset time.Duration, ok bool) {
	parts := writtenOffset.FindStringSubmatch(text)
	if parts == nil || atoi(parts[2]) > 18 {
		return 0, false
	}
	return time.Duration(atoi(parts[1]+"1")*(60*atoi(parts[2])+atoi(parts[3]))) * time.Minute, true
}

// inNamedZone places what a wall clock shows in the zone written beside it. An
// abbreviation means different things in different lands, so only those of the job's zone count.
func (o *Options) inNamedZone(wall time.Time, name string) (time.Time, error) {
	if offset, ok := offsetOf(name); ok {
		return wall.Add(-offset), nil
	}
	// Summer or winter time may be meant, whichever is in force.
	for _, months := range []int{0, -3, 3, 6} {
		if known, offset := wall.AddDate(0, months, 0).In(cmp.Or(o.Zone, time.UTC)).Zone(); known == name {
			return wall.Add(-time.Duration(offset) * time.Second), nil
		}
	}
	return wall, fmt.Errorf("has the zone %q, which is unknown or ambiguous; write an offset such as +01:00, or set timezone to a place that uses it", name)
}

// inZone places what a wall clock shows in the job's zone. A bare date needs none.
func (o *Options) inZone(wall time.Time, hasClock bool) (time.Time, error) {
	if o.Zone == nil && hasClock {
		return wall, errNoZone
	}
	if o.Zone == nil || o.Zone == time.UTC {
		return wall, nil
	}
	found := make([]time.Time, 0, 2)
	for _, near := range [...]time.Duration{-oneDay, oneDay} {
		_, offset := wall.Add(near).In(o.Zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(o.Zone)
		if _, actual := t.Zone(); actual == offset {
			found = append(found, t)
		} else if change, _ := t.ZoneBounds(); !hasClock && near < 0 && change.Day() == wall.Day() && change.Hour()+change.Minute() > 0 {
			return change, nil // the day has no midnight
		}
	}
	if len(found) == 0 || hasClock && !found[0].Equal(found[len(found)-1]) {
		return wall, fmt.Errorf("is skipped or repeated when the clocks change in %v; write it with an offset", o.Zone)
	}
	return found[0], nil
}
