// Package rfc3339 is a short cut to the times that programs write, several times as quick as package time.
package rfc3339

// daysBefore counts the days of a common year before each month, and after the last.
var daysBefore = [13]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

const daysTo1970 = 719162 // from the year 1

// Read takes a time such as 2026-01-31T09:05:00.25+01:00 in the years 1000 to
// 9998, and returns it as for [time.Unix]. All else it leaves to package time.
func Read(text string) (seconds int64, nanos int, ok bool) {
	if len(text) < len("2006-01-02T15:04:05Z") || text[4] != '-' || text[7] != '-' || text[10] != 'T' || text[13] != ':' || text[16] != ':' {
		return 0, 0, false
	}
	year, month, day := 100*pair(text[0], text[1])+pair(text[2], text[3]), pair(text[5], text[6]), pair(text[8], text[9])
	hour, minute, second := pair(text[11], text[12]), pair(text[14], text[15]), pair(text[17], text[18])
	if year < 1000 || year > 9998 || month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 || second > 59 {
		return 0, 0, false
	}
	first, next := daysBefore[month-1], daysBefore[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) && month >= 2 {
		if next++; month > 2 {
			first++
		}
	}
	zone := text[19:]
	if zone[0] == '.' {
		at, unit := 1, 1_000_000_000
		for ; at < len(zone) && at <= 9 && zone[at]-'0' <= 9; at++ {
			unit /= 10
			nanos += unit * int(zone[at]-'0')
		}
		if zone = zone[at:]; at == 1 {
			return 0, 0, false
		}
	}
	offset, ok := offsetOf(zone)
	past := uint(year - 1)
	days := int64(365*past+past/4-past/100+past/400) - daysTo1970 + int64(first+day-1)
	return days*86400 + int64(hour*3600+minute*60+second-offset), nanos, ok && day <= next-first
}

func offsetOf(zone string) (seconds int, ok bool) {
	if len(zone) != len("+01:00") {
		return 0, zone == "Z"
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
