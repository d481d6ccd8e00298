package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

func describeBolt(b job.BoltState) []string {
	lines := []string{fmt.Sprintf("  bolt %s: %s, %s, %s", b.Bolt, report.Count(b.Keys, "key"), humanize.IBytes(uint64(b.Bytes)), report.Count(b.Timers, "timer"))}
	if b.Next != "" {
		lines = append(lines, "    next due at "+b.Next)
	}
	switch watermark := "    watermark " + b.Watermark.Format(time.RFC3339Nano); {
	case b.Closed:
		lines = append(lines, "    closed for good")
	case b.Watermark.IsZero():
		lines = append(lines, "    no watermark")
	case b.HeldBy != "":
		lines = append(lines, watermark+", held by "+b.HeldBy)
	default:
		lines = append(lines, watermark)
	}
	return lines
}

func (s *stateCommand) showKey(ctx context.Context, j *job.Job) error {
	found, err := j.Key(ctx, s.bolt, s.key)
	if err != nil {
		return failure(err)
	}
	if s.format == "json" {
		return outputJSON(struct {
			Version int            `json:"version"`
			Job     string         `json:"job"`
			Keys    []job.KeyState `json:"keys"`
		}{1, j.Topology().Name(), append([]job.KeyState{}, found...)})
	}
	var lines []string
	for _, k := range found {
		lines = append(lines, fmt.Sprintf("bolt %s, key %q", k.Bolt, k.Key))
		for _, at := range k.Timers {
			lines = append(lines, "  timer at "+at)
		}
		var value bytes.Buffer
		_ = json.Indent(&value, k.Value, "  ", "  ") // it was made by encoding/json
		lines = append(lines, strings.Split("  "+value.String(), "\n")...)
	}
	if len(found) == 0 {
		lines = []string{fmt.Sprintf("Nothing is stored for the key %q. A key of several fields is their values between commas, and what has closed is forgotten.", s.key)}
	}
	return output(printableLines(lines))
}

func outputJSON(value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return failure(err)
	}
	return output(string(text) + "\n")
}
