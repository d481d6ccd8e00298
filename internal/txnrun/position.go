package txnrun

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gale/gale"
)

// DecodePosition reads a stored position, and refuses one that is not a P.
func DecodePosition[P any](stored []byte) (position P, err error) {
	if len(stored) == 0 {
		return position, nil
	}
	err = decodeStrictly(stored, &position)
	if string(bytes.TrimSpace(stored)) == "null" { // decodes into anything, as the beginning
		if zero, _ := json.Marshal(position); string(zero) != "null" {
			err = errors.New("it is null")
		}
	}
	if err == nil {
		return position, nil
	}
	// A later format may have other fields, so its source never gets to see the version.
	var header struct{ Version int }
	if json.Unmarshal(stored, &header) == nil && header.Version > 1 {
		return position, gale.Permanent(fmt.Errorf("the stored position %.200s has format version %d, which this source cannot read: %w; use the release that stored it", stored, header.Version, err))
	}
	return position, gale.Permanent(fmt.Errorf("the stored position %.200s is not one of this source: %w; use the source that stored it, or a new name for the spout", stored, err))
}

// positioned is what both readers do with positions of type P.
type positioned[P any] struct{ source any }

func (s positioned[P]) instance() any { return s.source }

func (s positioned[P]) committed(ctx context.Context, partition string, stored []byte) error {
	listener, ok := s.source.(interface {
		Committed(context.Context, string, P) error
	})
	if !ok {
		return nil
	}
	position, err := DecodePosition[P](stored)
	if err != nil {
		return err
	}
	return listener.Committed(ctx, partition, position)
}

func (positioned[P]) check(stored []byte) error {
	_, err := DecodePosition[P](stored)
	return err
}

// advance encodes the position that a source reached from a stored one. It
// returns nil if the source had nothing new.
func (positioned[P]) advance(stored []byte, to P, records int) ([]byte, error) {
	from, err := DecodePosition[P](stored) // anew, since the source may have changed its copy into to
	if err != nil {
		return nil, err
	}
	var encoded [3][]byte
	for i, position := range []P{to, from, *new(P)} {
		if encoded[i], err = json.Marshal(position); err != nil {
			return nil, fmt.Errorf("a position of type %T cannot be stored: %w", to, err)
		}
	}
	stayed := bytes.Equal(encoded[0], encoded[1])
	switch {
	case records == 0 && (stayed || bytes.Equal(encoded[0], encoded[2])):
		return nil, nil
	case stayed:
		return nil, fmt.Errorf("the source gave %d records and stayed at position %.200s; return the position after them, in exported fields", records, encoded[0])
	case !survivesJSON[P](encoded[0]):
		return nil, fmt.Errorf("the position %.200s changes when it is read back from JSON; use concrete types, and []byte for text that is not UTF-8", encoded[0])
	}
	return encoded[0], nil
}

func survivesJSON[P any](encoded []byte) bool {
	position, err := DecodePosition[P](encoded)
	if err != nil {
		return false
	}
	again, err := json.Marshal(position)
	return err == nil && bytes.Equal(again, encoded)
}
