package parse

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/internal/number"
)

const (
	accessLogLayout = "02/Jan/2006:15:04:05 -0700"
	// spreadsheet is the format that counts days, as 46027 does for 5 January 2026.
	spreadsheet = "spreadsheet"
	oneDay      = 24 * time.Hour
)

// unixFormats are the names of times that are numbers, each in a thousandth of the unit before.
var unixFormats = []string{"unix", "unix_ms", "unix_us", "unix_ns"}

// unixPower returns the power of ten that makes microseconds of a format's unit.
func unixPower(format string) (_ int32, ok bool) {
	at := slices.Index(unixFormats, format)
	return int32(6 - 3*at), at >= 0
}

// ValidTimeFormat takes a format's name, or a Go layout with a year, or with a month and a day.
func ValidTimeFormat(format string) bool {
	sample := time.Date(2026, 11, 28, 0, 0, 0, 0, time.UTC)
	back, _ := time.Parse(format, sample.Format(format))
	_, unix := unixPower(format)
	return unix || format == spreadsheet || strings.Contains(format, "06") || back.Month() == sample.Month() && back.Day() == sample.Day()
}

var (
	// A weekday, three parts of a date, and perhaps a clock and a zone.
	writtenTime = regexp.MustCompile(`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?` +
		`([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+([0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+([0-9]{1,4})` +
		`(?:(?:[T:]|,? +)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)? *([ap]m)? *(.*))?$`)
	// As date(1) prints it, with the year last.
	yearLast = regexp.MustCompile(`(?i)^([a-z].* [0-9]{1,2}) ([0-9]{1,2}:[0-9]{2}.*) ([0-9]{4})$`)
	// As syslog writes it.
	noYear = regexp.MustCompile(`(?i)^((?:[a-z]{3},? +)?(?:[a-z]{3} +[0-9]{1,2}|[0-9]{1,2} +[a-z]{3})) +([0-9]{1,2}:[0-9]{2}.*)$`)
	// ISO 8601's basic format.
	compactTime = regexp.MustCompile(`^([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})([0-9]{2})`)
	timeWords   = strings.NewReplacer(" at ", " ", "a.m.", "am", "p.m.", "pm", "年", "-", "月", "-", "日", "")

	firstSecond, lastSecond = time.Time{}.Unix(), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).Unix()

	errNotTime = errors.New("is not a time that gale knows; want one like 2026-01-31T09:05:00Z, or set time_format")
)

func (o *Options) time(text string, layout *Layout) (t time.Time, err error) {
	power, unix := unixPower(o.TimeFormat)
	switch {
	case len(text) > 100:
		return t, errNotTime
	case o.TimeFormat == "":
		t, err = o.anyTime(text, layout)
	case !unix && o.TimeFormat != spreadsheet:
		t, err = o.timeInLayout(text, layout)
	case !number.Plain(text):
		return t, errors.New("is not a number, as time_format says it is")
	case unix:
		t = time.UnixMicro(scaled(text, power))
	default:
		// Before March 1900 spreadsheets disagree, as some have a 29 February there.
		days, _ := strconv.ParseFloat(text, 64)
		if days < 61 || days > 3e6 {
			return t, errors.New("is not a spreadsheet's day since March 1900")
		}
		t = time.Date(1899, 12, 30+int(days), 0, 0, 0, 0, time.UTC).Add(time.Duration((days - float64(int(days))) * float64(oneDay)).Round(time.Millisecond))
		t, err = o.inZone(t, days != float64(int(days)))
	}
	if err == nil && (t.Unix() < firstSecond || t.Unix() > lastSecond) {
		err = errors.New("is not within the years 1 to 9999; check time_format")
	}
	return t, err
}

// scaled returns a plain number times a power of ten, rounded down and kept far from overflow.
func scaled(text string, power int32) int64 {
	if power >= 0 && len(text)+int(power) <= 18 && number.Digits(text) {
		n, _ := strconv.ParseInt(text, 10, 64)
		for range power {
			n *= 10
		}
		return n
	}
	d, _ := decimal.NewFromString(text)
	limit := decimal.New(1, 18)
	return decimal.Max(decimal.Min(d.Shift(power), limit), limit.Neg()).Floor().IntPart()
}

// explainNumber advises only the format that makes a number a time of our age.
func explainNumber(text string) error {
	if _, err := time.Parse("20060102", text); err == nil {
		return errors.New(`is a number; if it is a year, a month and a day, set time_format to "20060102"`)
	}
	if _, err := time.Parse("20060102150405", text); err == nil {
		return errors.New(`is a number; if it is a date and a time of day, set time_format to "20060102150405"`)
	}
	for _, name := range unixFormats {
		power, _ := unixPower(name)
		if t := time.UnixMicro(scaled(text, power)).UTC(); t.Year() >= 1980 && t.Year() < 2100 {
			return fmt.Errorf("is a number; if it means %s, set time_format to %s", t.Format(time.RFC3339), name)
		}
	}
	if days := scaled(text, 0); days > 10000 && days < 80000 {
		return fmt.Errorf("looks like a spreadsheet's day number; if it means %s, set time_format to %s, or else save the column as dates",
			time.Date(1899, 12, 30+int(days), 0, 0, 0, 0, time.UTC).Format(time.DateOnly), spreadsheet)
	}
	return errors.New("is a number, not a date; write it like 2026-01-31T09:05:00Z")
}

func (o *Options) timeInLayout(text string, layout *Layout) (time.Time, error) {
	t, err := time.ParseInLocation(o.TimeFormat, text, time.UTC)
	if err != nil {
		return t, fmt.Errorf("does not fit the time_format %q", o.TimeFormat)
	}
	if !strings.Contains(o.TimeFormat, "06") {
		if t, err = o.withYear(t, layout); err != nil {
			return t, err
		}
	}
	switch {
	case strings.Contains(o.TimeFormat, "Z07") || strings.Contains(o.TimeFormat, "-07"):
		return t, nil
	case strings.Contains(o.TimeFormat, "MST"): // package time keeps the name, and ignores what it means
		name, _ := t.Zone()
		return o.inNamedZone(t.UTC(), name)
	}
	hasClock := t.Format(o.TimeFormat) != t.Add(time.Hour).Format(o.TimeFormat)
	return o.inZone(t, hasClock)
}

// withYear moves a time of the year 0 into the twelve months before its record was
// stored. So December's lines in January's file are last year's. A day is allowed for zones and clocks.
func (o *Options) withYear(wall time.Time, layout *Layout) (time.Time, error) {
	if o.LastDate.IsZero() && layout.Stored == 0 {
		return wall, errors.New("has no year, and its source does not say when it was written; set last_date")
	}
	end := cmp.Or(o.LastDate, time.Unix(0, layout.Stored).UTC()).Add(oneDay)
	t := wall.AddDate(end.Year(), 0, 0)
	if !t.Before(end) {
		t = wall.AddDate(end.Year()-1, 0, 0)
	}
	if t.Day() != wall.Day() {
		return t, fmt.Errorf("has no year, and the twelve months up to %s have no such day; set last_date", end.Add(-oneDay).Format(time.DateOnly))
	}
	return t, nil
}

// usualLayout returns the layout that text has if it is one of the usual ones, which are quick to read.
func usualLayout(text string) string {
	switch {
	case len(text) > 2 && text[2] == '/':
		return accessLogLayout
	case len(text) == len(time.DateOnly):
		return time.DateOnly
	case len(text) == len(time.DateTime):
		return time.DateTime
	}
	return time.RFC3339
}

func (o *Options) anyTime(text string, layout *Layout) (time.Time, error) {
	usual := usualLayout(text)
	if t, err := time.ParseInLocation(usual, text, time.UTC); err == nil && len(usual) > len(time.DateTime) {
		return t, nil
	} else if err == nil {
		return o.inZone(t, usual == time.DateTime)
	}
	if number.Plain(text) {
		return time.Time{}, explainNumber(text)
	}
	text = timeWords.Replace(number.Typography.Replace(text))
	text = compactTime.ReplaceAllString(yearLast.ReplaceAllString(text, "$1 $3 $2"), "$1-$2-$3 $4:$5:$6")
	dated := noYear.ReplaceAllString(text, "$1 0000 $2")
	parts := writtenTime.FindStringSubmatch(dated)
	if parts == nil {
		return time.Time{}, errNotTime
	}
	year, month, day, err := o.date(parts[1], parts[2], parts[3], layout.DateOrder)
	if err != nil {
		return time.Time{}, err
	}
	hour, minute, second := atoi(parts[4]), atoi(parts[5]), atoi(parts[6])
	if half := strings.ToLower(parts[8]); half != "" {
		if hour < 1 || hour > 12 {
			return time.Time{}, errNotTime
		}
		if hour %= 12; half == "pm" {
			hour += 12
		}
	}
	wall := time.Date(year, time.Month(month), day, hour, minute, second, atoi((parts[7] + "000000000")[:9]), time.UTC)
	if int(wall.Month()) != month || wall.Day() != day || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, errors.New("is no date and time in the calendar")
	}
	if dated != text {
		if wall, err = o.withYear(wall, layout); err != nil {
			return wall, err
		}
	}
	if parts[9] == "" {
		return o.inZone(wall, parts[4] != "")
	}
	return o.inNamedZone(wall, parts[9])
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func monthNumber(text string) int {
	for m := time.January; m <= time.December; m++ {
		if strings.HasPrefix(strings.ToLower(m.String()), strings.ToLower(text)) {
			return int(m)
		}
	}
	return atoi(text)
}

func (o *Options) date(a, b, c, usualOrder string) (year, month, day int, err error) {
	switch {
	case !number.Digits(a) && monthNumber(a) == 0, !number.Digits(b) && monthNumber(b) == 0:
		return 0, 0, 0, errors.New("has a month that is not in English; write it as a number")
	case len(a) == 4 && number.Digits(a):
		return atoi(a), monthNumber(b), atoi(c), nil
	case len(c) != 4:
		return 0, 0, 0, errors.New("has no year of four digits; write it in full, or set time_format")
	case !number.Digits(b), number.Digits(a) && (o.DateOrder == "dmy" || o.DateOrder == "" && atoi(a) > 12):
		return atoi(c), monthNumber(b), atoi(a), nil
	case !number.Digits(a), o.DateOrder == "mdy", atoi(b) > 12, atoi(a) == atoi(b), usualOrder == "mdy":
		return atoi(c), monthNumber(a), atoi(b), nil
	case usualOrder == "dmy":
		return atoi(c), atoi(b), atoi(a), nil
	}
	return 0, 0, 0, errors.New("is ambiguous: the day or the month may come first; set date_order to dmy or mdy")
}
