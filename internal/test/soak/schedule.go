package main

import "time"

type ending string

const (
	byKill   ending = "kills from outside"
	byStop   ending = "stops"
	byItself ending = "runs to the end of input"
)

// script is what happens to one life.
type script struct {
	records int // added before it
	newFile bool
	flow    int // records a second, added during it
	follow  bool

	ending  ending
	lasts   time.Duration // unless it ends by itself
	samples int           // it lasts until there are so many

	spells []spell
}

// spell is a time of full disk, counted from the start of the life.
type spell struct {
	from, until time.Duration
	shortage
}

// enduranceRecords bounds the input of a long life, since the answer is kept in memory.
const enduranceRecords = 150_000

// schedule ends with a life that has room, and finishes the input.
func (t *trial) schedule() (scripts []script) {
	d := newDice(t.seed, "schedule")
	if t.endure > 0 {
		flow := int(min(enduranceRecords/t.endure.Seconds(), 500))
		s := script{records: 500, flow: max(flow, 1), follow: true, ending: byStop, lasts: t.endure, samples: wantedSamples}
		for at := d.millis(1000, 9000); at < t.endure; at += d.millis(5000, 20000) {
			s.spells = t.addSpell(d, s.spells, at)
		}
		return []script{s, {ending: byItself}}
	}
	for range d.between(2, 6) {
		s := script{records: d.between(100, 1500), newFile: d.oneIn(3), ending: pick(d, byKill, byKill, byKill, byStop, byItself)}
		s.lasts = pick(d, d.millis(10, 150), d.millis(100, 600), d.millis(300, 1500))
		if s.follow = s.ending != byItself && d.oneIn(2); s.follow {
			s.flow = 1000
		}
		if d.oneIn(2) {
			s.spells = t.addSpell(d, nil, pick(d, 0, d.millis(20, 150), d.millis(100, 500)))
		}
		scripts = append(scripts, s)
	}
	return append(scripts, script{ending: byItself})
}

func (t *trial) addSpell(d dice, spells []spell, from time.Duration) []spell {
	s := spell{from, from + d.millis(100, 1200), shortage{room: pick[int64](d, 0, 0, 4<<10, 32<<10), noFiles: d.oneIn(3)}}
	if t.diskKind == endlessDisk {
		return nil
	}
	return append(spells, s)
}
