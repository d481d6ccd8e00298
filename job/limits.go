package job

import "fmt"

// These keep a small file from asking for more memory than a machine has.
const (
	maxComponents     = 1_000
	maxFields         = 16_384    // in a record
	maxComputedFields = 2_000     // in all the job's maps
	maxJobFields      = 1_000_000 // in the records of all its components together
	maxComputedBytes  = 64 << 20  // of the texts that a map computes for one record
)

var errComputedBytes = fmt.Errorf("the texts that the map computes for this record are longer than %d MiB together; compute fewer or shorter ones", maxComputedBytes>>20)

// checkWidth stops a job once a component's records have too many fields.
func (c *component) checkWidth() {
	width := c.in.Width
	for _, o := range c.outlets {
		width = max(width, o.schema.Width)
	}
	if c.fieldCount += width; width > maxFields {
		c.Stop(c.line, "%q: its records have %d fields, and the limit is %d; name only those that the job uses", c.name, width, maxFields)
	} else if c.fieldCount > maxJobFields {
		c.Stop(c.line, "%q: the records of all spouts and bolts have over %d fields together; name only those that the job uses", c.name, maxJobFields)
	}
}
