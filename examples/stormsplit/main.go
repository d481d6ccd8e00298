// Stormsplit is a gale bolt for a Storm topology. It splits the field "line" into
// tuples with the field "word". Storm starts it as a ShellBolt, and so can gale:
//
//	go run ./examples/shellcount FILE -- go run ./examples/stormsplit
//
// docs/multilang.md says how to package it for a cluster.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/multilang"
)

type (
	line struct{ Line string }
	word struct{ Word string }
)

func split(_ context.Context, in line, out *gale.Emitter[word]) error {
	for text := range strings.FieldsSeq(in.Line) {
		out.Emit(word{text})
	}
	return nil
}

func main() {
	if err := multilang.ServeBasicBolt(gale.Func(split)); err != nil {
		fmt.Fprintln(os.Stderr, "stormsplit:", err)
		os.Exit(1)
	}
}
