package parse

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

const accessLogLayout = "02/Jan/2006:15:04:05 -0700"

// UnixFormats has the names of times that are numbers, each with its power of ten in microseconds.
var UnixFormats = map[string]int32{"unix": 6, "unix_ms": 3, "unix_us": 0, "unix_ns": -3}

var (
	// A weekday, three parts of a date, and perhaps a clock and a zone.
	writtenTime = regexp.MustCompile(`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?` +
		`([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+([0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+([0-9]{1,4})` +
		`(?:(?:[T:]|,? +)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)? *([ap]m)? *(.*))?$`)
	// As date(1) prints it, with the year last.
	yearLast = regexp.MustCompile(`(?i)^([a-z].* [0-9]{1,2}) ([0-9]{1,2}:[0-9]{2}.*) ([0-9]{4})$`)
	// ISO 8601's basic format.
	compactTime = regexp.MustCompile(`^([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})([0-9]{2})`)
	timeWords   = strings.NewReplacer(" at ", " ", "a.m.", "am", "p.m.", "pm", "年", "-", "月", "-", "日", "")

	errNotTime = errors.New("is not a time that gale knows; want one like 2026-01-31T09:05:00Z, or set time_format")
)

func (o *Options) time(text string) (t time.Time, err error) {
	if len(text) > 100 {
		return t, errNotTime
	}
	power, unix := UnixFormats[o.TimeFormat]
	switch {
	case unix:
		t, err = unixTime(text, power)
	case o.TimeFormat != "":
		t, err = o.timeInLayout(text)
	default:
		t, err = o.anyTime(text)
	}
	if year := t.UTC().Year(); err == nil && (year < 1 || year > 9999) {
		err = errors.New("is not within the years 1 to 9999; check time_format")
	}
	return t, err
}

func unixTime(text string, power int32) (time.Time, error) {
	number, err := strictNumber(text)
	if err != nil {
		return time.Time{}, errors.New("is not a number, as time_format says it is")
	}
	limit := decimal.New(1, 18)
	return time.UnixMicro(decimal.Max(decimal.Min(number.Shift(power), limit), limit.Neg()).Floor().IntPart()), nil
}

func (o *Options) timeInLayout(text string) (time.Time, error) {
	t, err := time.ParseInLocation(o.TimeFormat, text, time.UTC)
	switch {
	case err != nil:
		return t, fmt.Errorf("does not fit the time_format %q", o.TimeFormat)
	case strings.Contains(o.TimeFormat, "Z07") || strings.Contains(o.TimeFormat, "-07"):
		return t, nil
	case strings.Contains(o.TimeFormat, "MST"): // package time keeps the name, and ignores what it means
		name, _ := t.Zone()
		return o.inNamedZone(t.UTC(), name)
	}
	hasClock := t.Format(o.TimeFormat) != t.Add(time.Hour).Format(o.TimeFormat)
	return o.inZone(t, hasClock)
}

func (o *Options) anyTime(text string) (time.Time, error) {
	usual := time.RFC3339
	if len(text) > 2 && text[2] == '/' {
		usual = accessLogLayout
	}
	if t, err := time.Parse(usual, text); err == nil {
		return t, nil
	}
	text = timeWords.Replace(typography.Replace(text))
	text = compactTime.ReplaceAllString(yearLast.ReplaceAllString(text, "$1 $3 $2"), "$1-$2-$3 $4:$5:$6")
	parts := writtenTime.FindStringSubmatch(text)
	if parts == nil {
		if plainNumber.MatchString(text) {
			return time.Time{}, errors.New("is a number, not a date; set time_format to unix, unix_ms, unix_us, unix_ns or a layout such as 20060102")
		}
		return time.Time{}, errNotTime
	}
	year, month, day, err := o.date(parts[1], parts[2], parts[3])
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

func (o *Options) date(a, b, c string) (year, month, day int, err error) {
	switch {
	case !isDigits(a) && monthNumber(a) == 0, !isDigits(b) && monthNumber(b) == 0:
		return 0, 0, 0, errors.New("has a month that is not in English; write it as a number")
	case len(a) == 4 && isDigits(a):
		return atoi(a), monthNumber(b), atoi(c), nil
	case len(c) != 4:
		return 0, 0, 0, errors.New("has no year of four digits; write it in full, or set time_format")
	case !isDigits(b), isDigits(a) && (o.DateOrder == "dmy" || o.DateOrder == "" && atoi(a) > 12):
		return atoi(c), monthNumber(b), atoi(a), nil
	case !isDigits(a), o.DateOrder == "mdy", atoi(b) > 12, atoi(a) == atoi(b):
		return atoi(c), monthNumber(a), atoi(b), nil
	}
	return 0, 0, 0, errors.New("is ambiguous: the day or the month may come first; set date_order to dmy or mdy")
}
