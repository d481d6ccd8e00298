package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// input is a directory of JSON Lines files, with records numbered from 0.
type input struct {
	dir     string
	records int64
	file    int
}

func isBroken(id int64) bool   { return id%101 == 17 }
func isPoisoned(id int64) bool { return id%97 == 5 }

// badRecord is a line that is no JSON, and the text of a rejected record.
const badRecord = "bad record %d"

func (in *input) add(records int) error {
	var text []byte
	for range records {
		format := `{"id":%d}`
		if isBroken(in.records) {
			format = badRecord
		}
		text = fmt.Appendf(text, format+"\n", in.records)
		in.records++
	}
	file, err := os.OpenFile(filepath.Join(in.dir, fmt.Sprintf("part%c", 'a'+in.file)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
