package event

// Divisions describes a stretch of a partition that is made of several inputs, such
// as files. Each of them keeps its own time, as a partition does.
type Divisions struct {
	// Read says where the stretch's records are from, in their order. An ID may come more than once.
	Read []Division
	// Unread lists those that have input after the stretch. They hold the watermark back.
	Unread []Division
	// Finite says that a division which is read to its end gets no more in this run.
	Finite bool
}

// Division is some records of one such input.
type Division struct {
	// ID lasts from run to run, and is unique in the source. It is from 1 to 1<<24 - 1.
	ID      uint32
	Name    string // for messages; it may change
	Records int
}

// Placed is a record that can say where it was read, as in "app.log:12". Its dead letters have that as their Origin.
type Placed interface{ Place() string }
