// Package rfc3339 is a short cut to the times that programs write, several times as quick as package time.
package rfc3339

import "github.com/gale/gale/internal/swar"

var (
	// fromMarch counts the days from 1 March to each month, so that a leap day is the last of its year.
	fromMarch = [13]uint64{1: 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275}
	lastDay   = [13]uint64{1: 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}
	// nanosIn has the unit of a fraction with so many digits.
	nanosIn = [10]int{1: 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}
)

const daysTo1970 = 719468 // from 1 March of the year 0

// Read takes a time such as 2026-01-31T09:05:00.25+01:00 in the years 1000 to
// 9998, and returns it as for [time.Unix]. All else it leaves to package time.
func Read(text string) (seconds int64, nanos int, ok bool) {
	if len(text) < len("2006-01-02T15:04:05Z") || text[16] != ':' {
		return 0, 0, false
	}
	// Each digit becomes its value and each mark 0. A byte beyond that then carries into its top bit.
	date, clock := swar.Word(text)^swar.Word("0000-00-"), swar.Word(text[8:])^swar.Word("00T00:00")
	if (date|(date+0x7F76767F76767676)|clock|(clock+0x76767F76767F7676))&0x8080808080808080 != 0 {
		return 0, 0, false
	}
	date, clock = date*10+date>>8, clock*10+clock>>8 // each byte joins the next
	year, month, day := date&0xFF*100+date>>16&0xFF, date>>40&0xFF, clock&0xFF
	hour, minute, second := int(clock>>24&0xFF), int(clock>>48&0xFF), pair(text[17], text[18])
	if year < 1000 || year > 9998 || month > 12 || day-1 >= lastDay[month] || hour > 23 || minute > 59 || second > 59 ||
		month == 2 && day == 29 && (year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, 0, false
	}
	at := 19
	if text[at] == '.' {
		for at++; at < len(text) && at < 29 && text[at]-'0' <= 9; at++ {
			nanos = nanos*10 + int(text[at]-'0')
		}
		if nanos *= nanosIn[at-20]; at == 20 {
			return 0, 0, false
		}
	}
	if month <= 2 {
		year--
	}
	days := int64(365*year+year/4-year/100+year/400+fromMarch[month]+day-1) - daysTo1970
	if seconds = days*86400 + int64(hour*3600+minute*60+second); text[at:] == "Z" {
		return seconds, nanos, true
	}
	offset, ok := offsetOf(text[at:])
	return seconds - int64(offset), nanos, ok
}

func offsetOf(zone string) (seconds int, ok bool) {
	if len(zone) != len("+01:00") {
		return 0, false
	}
	hours, minutes := pair(zone[1], zone[2]), pair(zone[4], zone[5])
	if seconds = hours*3600 + minutes*60; zone[0] == '-' {
		seconds = -seconds
	}
	return seconds, (zone[0] == '+' || zone[0] == '-') && zone[3] == ':' && hours <= 23 && minutes <= 59
}

// pair returns the number of two digits, or else one that is too large for any part of a time.
func pair(a, b byte) int {
	if a-'0' > 9 || b-'0' > 9 {
		return 10000
	}
	return int(a-'0')*10 + int(b-'0')
}
