// Package multilang speaks Apache Storm's multilang protocol, on both sides.
//
// [Spout] and [Bolt] run a component written for Storm, in any language, as a
// subprocess of a gale topology:
//
//	words := gale.AddBolt(t, "split", lines.Shuffle(), multilang.Bolt[string, string](
//		[]string{"python3", "split.py"}, multilang.InputFields("line"), multilang.OutputFields("word")))
//
// [ServeSpout], [ServeBolt] and [ServeBasicBolt] make a Go component the
// subprocess of a Storm topology:
//
//	err := multilang.ServeBasicBolt(gale.Func(split))
//
// # Tuples
//
// A Storm tuple is a list of named JSON values. In Go it is one of:
//
//   - a struct, with a field for each value, named by its json tag or else its
//     name in lower case;
//   - [Values], where the fields are known only at run time;
//   - any other type, for a tuple of one value.
//
// The manual, with limits and the differences from Storm, is docs/storm.md.
package multilang

// Values is a tuple's values in order. Those that come from another process are
// as encoding/json decodes them, but a number is a json.Number, so no digit is lost.
type Values []any
