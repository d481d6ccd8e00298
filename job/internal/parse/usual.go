package parse

import (
	"github.com/gale/gale/internal/rfc3339"
	"github.com/gale/gale/job/internal/record"
)

// usual is the short cut of a field to the values that programs write. What it does not take is converted in full.
type usual uint8

const (
	noUsual usual = iota
	usualInt
	usualTime
	usualSeconds
	usualMillis
)

func (o *Options) usualFor(t record.Type) usual {
	switch {
	case t == record.Int && o.Currency == "":
		return usualInt
	case t != record.Time:
	case o.TimeFormat == "":
		return usualTime
	case o.TimeFormat == "unix":
		return usualSeconds
	case o.TimeFormat == "unix_ms":
		return usualMillis
	}
	return noUsual
}

// read takes the text of a value of the type Text or Any, and returns the Number of an Int or a Time.
func (u usual) read(text string) (int64, bool) {
	switch u {
	case usualInt:
		return digits(text, 18)
	case usualTime:
		seconds, nanos, ok := rfc3339.Read(text)
		return seconds*1e6 + int64(uint(nanos)/1e3), ok
	case usualSeconds: // so many digits stay before the year 9999
		n, ok := digits(text, 11)
		return n * 1e6, ok
	case usualMillis:
		n, ok := digits(text, 14)
		return n * 1e3, ok
	}
	return 0, false
}

func digits(text string, most int) (n int64, ok bool) {
	if text == "" || len(text) > most {
		return 0, false
	}
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return n, true
}
