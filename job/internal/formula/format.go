package formula

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

var (
	// What strftime, Java and spreadsheets write, and a year that is meant as an example.
	foreignLayout = regexp.MustCompile(`%[-a-zA-Z]|(?i:yy)|(^|[^a-zA-Z])(?i:m{2,4}|dd|hh|ss)($|[^a-zA-Z])|\b(19|20)\d\d\b`)
	// No part of it reads like the same part of Go's reference time.
	probe = time.Date(1999, 12, 31, 11, 59, 58, 123456789, time.FixedZone("CET", 3600))
)

// checkLayout refuses a layout that package time would copy, wholly or in part, instead of filling it in.
func checkLayout(layout string) error {
	if foreignLayout.MatchString(strings.ReplaceAll(layout, "2006", " ")) || probe.Format(layout) == layout {
		return fmt.Errorf(`%.40q is no Go layout; write how 15:04:05 on 2 January 2006 should look, such as "2006-01" for year and month`, layout)
	}
	return nil
}

// formatTime is format(t, layout) in the zone of t's field, and format(t, layout, zone).
func formatTime(arguments []Formula) (_ Formula, err error) {
	zone, layout := cmp.Or(arguments[0].Zone, time.UTC), arguments[1]
	if len(arguments) == 3 {
		if !arguments[2].constant {
			return Formula{}, errors.New("the zone of format must be a string or a variable")
		}
		name, _ := arguments[2].Eval(record.Record{})
		if zone, err = parse.Zone(name.Text); err != nil {
			return Formula{}, fmt.Errorf("unknown zone %.60q; want one like UTC, Europe/Berlin or +01:00", name.Text)
		}
	}
	if layout.constant {
		text, _ := layout.Eval(record.Record{})
		if err := checkLayout(text.Text); err != nil {
			return Formula{}, err
		}
	}
	f, err := apply(record.Text, arguments[:2], func(v operands) (_ value, err error) {
		if !layout.constant {
			err = checkLayout(v[1].Text)
		}
		return record.OfText(v[0].Time().In(zone).Format(v[1].Text)), err
	})
	f.Zone = zone
	return f, err
}
