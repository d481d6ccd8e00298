package settings

import "fmt"

// These bound what anchors and variables can make of a small file, and the time that checking it takes.
const (
	maxNodes    = 100_000
	maxBytes    = 4 << 20
	maxMistakes = 100
)

var errTooLarge = fmt.Errorf("the job is larger than %d MiB once its anchors and variables are put in; make it smaller, or split it", maxBytes>>20)

// Spend counts bytes toward the size of the job, and returns an error once that is past its limit.
func (d *Decoder) Spend(bytes int) error {
	if d.bytes += bytes; d.bytes > maxBytes {
		return errTooLarge
	}
	return nil
}

// Stopped reports whether the file is past a limit, so that no more of it is worth looking at.
func (d *Decoder) Stopped() bool { return d.stopped }

// Stop notes the last mistake.
func (d *Decoder) Stop(line int, format string, arguments ...any) {
	if !d.stopped {
		d.Mistakes, d.stopped = append(d.Mistakes, Mistake{line, fmt.Sprintf(format, arguments...)}), true
	}
}

// fits counts what a value adds to the job, and reports whether to go on.
func (d *Decoder) fits(line, nodes, bytes int) bool {
	if d.nodes += nodes; d.nodes >= maxNodes {
		d.Stop(line, "the job has more than %d values, counting those of aliases; make it smaller, or split it", maxNodes)
	} else if err := d.Spend(bytes); err != nil {
		d.Stop(line, "%v", err)
	}
	return !d.stopped
}
