package txn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gale/gale/txn"
)

// A record's key is the JSON array [kind, topology, spout, partition], and its value an entry.
const (
	formatVersion = 3 // each record has the oldest that holds it: 2 adds shapes, and 3 outboxes
	kindLane      = "lane"
	kindPosition  = "position"
	kindShape     = "shape"
)

// entry with nothing but a version erases its key. A tombstone would not do: a reader can miss one.
type entry struct {
	Version int    `json:"version"`
	Lineage string `json:"lineage,omitempty"`
	Epoch   int64  `json:"epoch,omitempty"`
	TxID    int64  `json:"txid,omitempty"`
	Open    []open `json:"open,omitempty"`
	// Deposed says that nobody has claimed the lane since a rival fenced it.
	Deposed  bool   `json:"deposed,omitempty"`
	Position string `json:"position,omitempty"`
	Shape    string `json:"shape,omitempty"`

	Outbox *storedOutbox `json:"outbox,omitempty"`
	Parcel *storedParcel `json:"parcel,omitempty"`
}

type open struct {
	TxID     int64  `json:"txid"`
	Metadata string `json:"metadata"`
}

func key(kind string, lane txn.Lane) []byte {
	encoded, _ := json.Marshal([]string{kind, lane.Topology, lane.Spout, lane.Partition}) // strings always encode
	return encoded
}

func spoutOf(lane txn.Lane) txn.Lane { return txn.Lane{Topology: lane.Topology, Spout: lane.Spout} }

// view is the topic's content.
type view struct {
	lanes     map[txn.Lane]entry
	positions map[txn.Lane]entry     // the key's partition is the source's
	shapes    map[txn.Lane]entry     // by spout
	outboxes  map[string]*outboxView // by id
}

func newView() view {
	return view{map[txn.Lane]entry{}, map[txn.Lane]entry{}, map[txn.Lane]entry{}, map[string]*outboxView{}}
}

// of returns the entries of a kind, or nil.
func (v *view) of(kind string) map[txn.Lane]entry {
	switch kind {
	case kindLane:
		return v.lanes
	case kindPosition:
		return v.positions
	case kindShape:
		return v.shapes
	}
	return nil
}

func (v *view) apply(key, value []byte) error {
	var name []string
	var e entry
	err := errors.Join(json.Unmarshal(value, &e), json.Unmarshal(key, &name))
	if e.Version > formatVersion {
		return fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale", e.Version, formatVersion)
	}
	if err == nil && e.Version == 3 && len(name) == 4 && (name[0] == kindOutbox || name[0] == kindParcel) {
		v.applyOutbox(name[0], name[2], name[3], e)
		return nil
	}
	if err != nil || e.Version < 1 || len(name) != 4 || v.of(name[0]) == nil || min(e.Epoch, e.TxID) < 0 {
		return errors.New("it is damaged, or not gale's; give the store a topic of its own")
	}
	entries, lane := v.of(name[0]), txn.Lane{Topology: name[1], Spout: name[2], Partition: name[3]}
	if entries[lane] = e; e.Epoch == 0 && e.Position == "" && e.Shape == "" {
		delete(entries, lane)
	}
	return nil
}

func (v *view) state(lane txn.Lane, inherited map[string][]byte) txn.LaneState {
	e := v.lanes[lane]
	state := txn.LaneState{Claim: txn.Claim{Lane: lane, Lineage: e.Lineage, Epoch: e.Epoch}, TxID: e.TxID, Positions: map[string][]byte{}}
	for _, b := range e.Open {
		state.Open = append(state.Open, txn.OpenBatch{TxID: b.TxID, Metadata: []byte(b.Metadata)})
	}
	maps.Copy(state.Positions, inherited)
	for of, e := range v.positions {
		if spoutOf(of) == spoutOf(lane) {
			state.Positions[of.Partition] = []byte(e.Position)
		}
	}
	return state
}

// rivals lists the lanes that may be running and move positions that this one does.
func (v *view) rivals(lane txn.Lane) (rivals []txn.Lane) {
	for other, e := range v.lanes {
		if spoutOf(other) == spoutOf(lane) && (other.Partition == "") != (lane.Partition == "") && !e.Deposed {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

func cloneState(s txn.LaneState) txn.LaneState {
	s.Open, s.Positions = slices.Clone(s.Open), maps.Clone(s.Positions)
	for i, b := range s.Open {
		s.Open[i].Metadata = bytes.Clone(b.Metadata)
	}
	return s
}
