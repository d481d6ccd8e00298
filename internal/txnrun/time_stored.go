package txnrun

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale/event"
)

// A lane's time is stored among its positions, so it commits with them in any store:
//
//	gale/time                 the LaneTime
//	gale/time/lane/PARTITION  that of one partition's lane
//	gale/time/0/PARTITION     a partition's track
//	gale/time/ID/PARTITION    that of one of its divisions
const (
	timeName       = "gale/time"
	laneTimePrefix = timeName + "/lane/"
	timeVersion    = 1
)

func timeNameOf(partition string) string {
	if partition == "" {
		return timeName
	}
	return laneTimePrefix + partition
}

// LaneTime is a lane's time after some batch.
type LaneTime struct {
	Version   int        `json:"version"`
	Clock     event.Time `json:"clock"`
	Watermark event.Time `json:"watermark"` // never EndOfTime
	HeldBy    string     `json:"held_by,omitempty"`
	// Provisional is the txid of the last provisional batch, until the input goes on.
	Provisional int64 `json:"provisional,omitempty"`
	Closed      bool  `json:"closed,omitempty"`
	// Sources are by the name of their spout, or "" for the lane's own.
	Sources map[string]storedSource `json:"sources,omitempty"`
	// Marks has the latest from each lane before the crossing that it reads.
	Marks map[string]Mark `json:"marks,omitempty"`
}

type storedSource struct {
	Number   uint32        `json:"number"`
	Lateness time.Duration `json:"lateness"` // for the replay of an open batch
}

// batchTime is an event.Batch in a batch's metadata. A provisional batch is never stored.
type batchTime struct {
	Clock     event.Time `json:"clock"`
	Before    event.Time `json:"before"`
	Watermark event.Time `json:"watermark"`
	Mark      *Mark      `json:"mark,omitempty"`

	provisional bool
}

func (t *batchTime) batch() event.Batch {
	if t == nil {
		return event.Batch{}
	}
	return event.Batch{Clock: t.Clock, Before: t.Before, Watermark: t.Watermark, Provisional: t.provisional}
}

// TimeOf reads the time of a partition's lane, or with "" of the one lane. Its Version is 0 if none is stored.
func TimeOf(positions map[string][]byte, partition string) (LaneTime, error) {
	name := timeNameOf(partition)
	if positions[name] == nil {
		return LaneTime{Clock: event.BeginningOfTime, Watermark: event.BeginningOfTime}, nil
	}
	return decodeOwn[LaneTime](name, positions[name])
}

// decodeOwn reads a position that the lane keeps for itself.
func decodeOwn[V any](name string, stored []byte) (value V, _ error) {
	var header struct{ Version int }
	if json.Unmarshal(stored, &header) == nil && header.Version > timeVersion {
		return value, fmt.Errorf("the stored position %q has format version %d, and this gale reads up to %d; upgrade gale", name, header.Version, timeVersion)
	}
	if header.Version < 1 || decodeStrictly(stored, &value) != nil {
		return value, fmt.Errorf("the stored position %q is damaged (%.100q); restore the store from a backup", name, stored)
	}
	return value, nil
}

func encodeOwn(value any) json.RawMessage {
	encoded, _ := json.Marshal(value) // numbers and text
	return encoded
}

func trackName(partition string, division uint32) string {
	return timeName + "/" + strconv.FormatUint(uint64(division), 10) + "/" + partition
}

func parseTrackName(name string) (partition string, division uint32, ok bool) {
	rest, ok := strings.CutPrefix(name, timeName+"/")
	if !ok {
		return "", 0, false
	}
	id, partition, ok := strings.Cut(rest, "/")
	n, err := strconv.ParseUint(id, 10, 32)
	return partition, uint32(n), ok && err == nil
}

// checkOwn reports whether a position is the lane's own, and if so whether it can be read.
func checkOwn(name string, stored []byte) (own bool, err error) {
	if _, _, isTrack := parseTrackName(name); isTrack {
		_, err = decodeOwn[track](name, stored)
	} else if name == timeName || strings.HasPrefix(name, laneTimePrefix) {
		_, err = decodeOwn[LaneTime](name, stored)
	} else if name == CrossingNote {
		_, err = decodeOwn[storedNote](name, stored)
	} else if isOwn(name) {
		_, err = decodeOwn[storedGuest](name, stored)
	}
	return isOwn(name), err
}

func isOwn(name string) bool {
	guest, isGuest := strings.CutPrefix(name, guestPrefix)
	return isGuest && !strings.Contains(guest, "/") || name == timeName || name == CrossingNote || strings.HasPrefix(name, timeName+"/")
}
