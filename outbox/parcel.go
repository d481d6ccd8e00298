package outbox

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/gale/gale/internal/varint"
	"github.com/gale/gale/txn"
)

// A parcel's data is the version, a random id, and then its effects:
//
//	effect  = place key value meta
//	refusal = effect tries cause
//
// Numbers are unsigned varints. A field is its length plus one and its bytes, or 0 for nil.
// An effect keeps its place when others leave the parcel, so the id and the place name it for good.
// What a parcel has lost to refusals is stored in the same way, with refusals for effects.
const (
	parcelVersion = 1
	idBytes       = 12
	headerBytes   = 1 + idBytes
)

type parcelID [idBytes]byte

func newParcelID() (id parcelID) {
	rand.Read(id[:])
	return id
}

func (id parcelID) header() []byte { return append([]byte{parcelVersion}, id[:]...) }

// name joins the id to a number: an effect's place, or the parcel's own.
func (id parcelID) name(n int64) string {
	return hex.EncodeToString(id[:]) + "-" + strconv.FormatInt(n, 10)
}

// entry is an effect in its parcel.
type entry struct {
	Effect
	place int64
	// Of a refusal.
	tries int
	cause []byte
}

// causeOf is never nil, and short enough for a parcel of refusals to fit any store.
func causeOf(refusal error) []byte { return fmt.Appendf([]byte{}, "%.500s", refusal) }

func appendField(data, field []byte) []byte {
	if field == nil {
		return append(data, 0)
	}
	return append(binary.AppendUvarint(data, uint64(len(field))+1), field...)
}

func appendEffect(data []byte, place int64, e *Effect) []byte {
	return appendField(appendField(appendField(binary.AppendUvarint(data, uint64(place)), e.Key), e.Value), e.Meta)
}

func appendRefusal(data []byte, e *entry) []byte {
	return appendField(binary.AppendUvarint(appendEffect(data, e.place, &e.Effect), uint64(e.tries)), e.cause)
}

var errDamaged = errors.New("outbox: stored effects are damaged; restore the store from a backup")

// readField shares the memory of what it reads.
func readField(r *varint.Reader) []byte {
	if n := r.Number(); n > 0 {
		return r.Take(n - 1)
	}
	return nil
}

// scan shows visit each effect or refusal. After an error, what it has shown is void.
func scan(data []byte, refusals bool, visit func(entry)) (id parcelID, err error) {
	if len(data) > 0 && data[0] > parcelVersion {
		return id, fmt.Errorf("outbox: stored effects have format version %d, and this gale reads up to %d; upgrade gale", data[0], parcelVersion)
	}
	if len(data) <= headerBytes || data[0] == 0 {
		return id, errDamaged
	}
	for r := (&varint.Reader{Rest: data[headerBytes:]}); len(r.Rest) > 0; {
		e := entry{place: int64(r.Number()), Effect: Effect{readField(r), readField(r), readField(r)}}
		if refusals {
			e.tries, e.cause = int(r.Number()), readField(r)
		}
		if r.Damaged {
			return id, errDamaged
		}
		visit(e)
	}
	return parcelID(data[1:headerBytes]), nil
}

// scanParcel is scan, which also checks the count.
func scanParcel(p txn.Parcel, visit func(entry)) (parcelID, error) {
	n := 0
	id, err := scan(p.Data, false, func(e entry) { n++; visit(e) })
	if err == nil && n != p.Effects {
		err = errDamaged
	}
	return id, err
}

// repacking makes the change that leaves a parcel with some of its effects.
type repacking struct {
	id parcelID
	txn.ParcelChange
}

func (r *repacking) keep(e *entry) {
	if r.Left++; r.Data == nil {
		r.Data = r.id.header()
	}
	r.Data = appendEffect(r.Data, e.place, &e.Effect)
}

func (r *repacking) refuse(e *entry) {
	if r.Refused == nil {
		r.Refused = r.id.header()
	}
	r.Refused = appendRefusal(r.Refused, e)
}
