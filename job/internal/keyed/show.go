package keyed

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/state"
)

var decoding, _ = cbor.DecOptions{
	ByteStringToString: cbor.ByteStringToStringAllowed, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
}.DecMode()

// Viewer shows what a bolt has stored under a key, in the names of its job.
type Viewer struct {
	Plan        *Plan
	Results     []record.Field // the keys, the count and the measures
	Left, Right *Packer
}

// Show returns a value for encoding/json. The state must have been stored by this bolt, as it is now.
func (v Viewer) Show(raw *state.Raw) (map[string]any, error) {
	value, err := v.show(raw.Value, v.Left)
	shown, isObject := value.(map[string]any)
	if !isObject {
		if shown = map[string]any{}; value != nil {
			shown["kept"] = value
		}
	}
	for name, items := range raw.Collections {
		packer, list := v.Left, make([]any, len(items))
		if name == "Right" {
			packer = v.Right
		}
		for i, item := range items {
			value, itemErr := v.show(item.Value, packer)
			list[i], err = map[string]any{"time": Instant(item.Time), "value": value}, errors.Join(err, itemErr)
		}
		shown[strings.ToLower(name)] = list
	}
	return shown, err
}

// Instant is a time as people read it.
func Instant(at event.Time) string {
	switch {
	case at == event.BeginningOfTime:
		return "the next batch"
	case at >= event.EndOfTime-1:
		return "the end of the input"
	}
	return time.UnixMicro(int64(at)).UTC().Format(time.RFC3339Nano)
}

// show knows [Sums] and [Held] by their fields. What is around them belongs to
// packages window, join and dedupe, whose only numbers are times and a Count.
func (v Viewer) show(encoded []byte, packer *Packer) (shown any, err error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	var fields map[string]cbor.RawMessage
	var items []cbor.RawMessage
	switch {
	case decoding.Unmarshal(encoded, &fields) == nil && fields != nil:
		return v.showFields(encoded, fields, packer)
	case decoding.Unmarshal(encoded, &items) != nil || items == nil:
		err = decoding.Unmarshal(encoded, &shown)
		return shown, err
	}
	list := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		list[i], err = v.show(items[i], packer)
	}
	return list, err
}

func (v Viewer) showFields(encoded []byte, fields map[string]cbor.RawMessage, packer *Packer) (any, error) {
	shown := map[string]any{}
	if fields["n"] != nil {
		return shown, v.showSums(encoded, shown)
	} else if fields["p"] != nil {
		var held Held
		if err := decoding.Unmarshal(encoded, &held); err != nil || held.Packed == "" {
			return nil, err
		}
		return record.Named{Fields: packer.Fields, Record: packer.Unpack(held)}.Letter(), nil
	}
	for name, field := range fields {
		var at event.Time
		own := packer
		if name == "Right" {
			own = v.Right
		}
		value, err := v.show(field, own)
		if err != nil {
			return nil, err
		} else if value != nil && name != "Count" && decoding.Unmarshal(field, &at) == nil {
			value = Instant(at)
		}
		if value != nil {
			shown[strings.ToLower(name)] = value
		}
	}
	return shown, nil
}

func (v Viewer) showSums(encoded []byte, shown map[string]any) error {
	var sums Sums
	if err := decoding.Unmarshal(encoded, &sums); err != nil {
		return err
	} else if v.Plan == nil || len(sums.Cells) != len(v.Plan.Measures) {
		return fmt.Errorf("it has %d measures, which are not the job's", len(sums.Cells))
	}
	names := v.Results[v.Plan.Keys.count():]
	if v.Plan.Count {
		shown[names[0].Name], names = sums.Count, names[1:]
	}
	for i := range sums.Cells {
		value, err := v.Plan.Measures[i].result(&sums.Cells[i])
		if shown[names[i].Name] = value; err != nil {
			shown[names[i].Name] = err.Error()
		}
	}
	return nil
}
