package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

type hit struct {
	minute        string
	status, bytes int64
}

// logLine matches the common log format, with which the combined one begins. A
// size has at most 12 digits, so that no line can make a sum overflow.
var logLine = regexp.MustCompile(`^[^\[]+ \[([^\]]+)\] "(?:[^"\\]|\\.)*" (\d{3}) (\d{1,12}|-)(?:\s|$)`)

func parse(line string) (hit, error) {
	fields := logLine.FindStringSubmatch(line)
	if fields == nil {
		return hit{}, errors.New(`not an access log line; want HOST IDENT USER [TIME] "REQUEST" STATUS BYTES`)
	}
	at, err := time.Parse("02/Jan/2006:15:04:05 -0700", fields[1])
	if err != nil {
		return hit{}, fmt.Errorf("the time is %q, want one like 31/Jan/2026:10:05:00 +0100", fields[1])
	}
	h := hit{minute: at.UTC().Format("2006-01-02T15:04:00Z")}
	h.status, _ = strconv.ParseInt(fields[2], 10, 64)
	h.bytes, _ = strconv.ParseInt(fields[3], 10, 64) // "-" is 0
	return h, nil
}
