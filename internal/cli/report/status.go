package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/gale/gale"
)

const (
	gap                    = "  "
	shortestBar, widestBar = 12, 40
)

// A field is one figure of the status line. In a narrow window those of the
// lowest rank are left out.
type field struct {
	text    string
	rank    int
	warning bool
}

func (r reading) fields() []field {
	var all []field
	add := func(when bool, f field) {
		if when {
			all = append(all, f)
		}
	}
	running := r.state == gale.StateRunning
	state := string(r.state)
	if r.state == gale.StateNew {
		state = string(gale.StateStarting)
	}
	add(r.sized, field{text: fmt.Sprintf("%2d%%", int(r.share*100)), rank: 9})
	add(!running, field{text: state, rank: 10, warning: r.state == gale.StatePaused || r.state == gale.StateDraining})
	add(r.waitingFor != "", field{text: "outage in " + Printable(r.waitingFor), rank: 8, warning: true})
	add(true, field{text: Count(r.records, "record"), rank: 4})
	add(true, field{text: perSecond(r.rate), rank: 6})
	add(running && r.left > 0, field{text: clock(r.left) + " left", rank: 7})
	add(!r.sized && r.lag > 0, field{text: "lag " + humanize.Comma(r.lag), rank: 3})
	add(!r.sized && r.lagBytes > 0, field{text: "lag " + humanize.Bytes(uint64(r.lagBytes)), rank: 3})
	add(r.failed > 0, field{text: humanize.Comma(r.failed) + " failed", rank: 2, warning: true})
	add(r.deadLetters > 0, field{text: Count(r.deadLetters, "dead letter"), rank: 5, warning: true})
	add(!r.sized, field{text: "up " + clock(r.elapsed), rank: 1})
	return all
}

func widthOf(fields []field) int {
	width := -len(gap)
	for _, f := range fields {
		width += len(gap) + runewidth.StringWidth(f.text)
	}
	return width
}

// drawStatus writes the status line in at most width columns.
func drawStatus(w io.Writer, name string, r reading, width int, style Style) error {
	fields := append([]field{{text: Printable(name)}}, r.fields()...)
	for len(fields) > 1 && widthOf(fields) > width {
		least := slices.Index(fields, slices.MinFunc(fields, func(a, b field) int { return cmp.Compare(a.rank, b.rank) }))
		fields = slices.Delete(fields, least, least+1)
	}
	var texts []string
	for _, f := range fields {
		text := runewidth.Truncate(f.text, max(width, 0), "")
		if f.warning {
			text = style.warning(text)
		}
		texts = append(texts, text)
	}
	if room := width - widthOf(fields) - len(gap); r.sized && room >= shortestBar && fields[0].rank == 0 {
		// A width in steps keeps the bar still while the figures change.
		room = min(room-(room-shortestBar)%7, widestBar)
		var bar strings.Builder
		const steps = 1000
		err := mpb.BarStyle().Build().Fill(&bar, decor.Statistics{AvailableWidth: room, Total: steps, Current: int64(r.share * steps)})
		if err != nil {
			return err
		}
		texts = slices.Insert(texts, 1, bar.String())
	}
	_, err := io.WriteString(w, strings.Join(texts, gap))
	return err
}
