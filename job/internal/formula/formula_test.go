package formula

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/job/internal/record"
)

func evaluate(source string) (Formula, value, error) {
	schema := record.NewSchema(
		record.Field{Name: "big", Type: record.Int}, record.Field{Name: "price", Type: record.Decimal},
		record.Field{Name: "user.name", Type: record.Text}, record.Field{Name: "none", Type: record.Int, Optional: true},
		record.Field{Name: "at", Type: record.Time, Zone: time.FixedZone("", 9*3600)}, record.Field{Name: "items", Type: record.Any})
	f, err := Compile(source, Scope{schema, func(string) (string, error) { return `" or true or "`, nil }, func(int) error { return nil }})
	if err != nil {
		return f, value{}, err
	}
	v, err := f.Eval(record.Record{Row: &record.Row{Values: []value{record.OfInt(math.MaxInt64), {Type: record.Decimal, Text: "0.10"}, record.OfText("Zoë"), {},
		record.OfTime(time.Date(2026, 3, 31, 15, 0, 0, 0, time.UTC)), {Type: record.Any, Text: `[1, {"a": ["x", 2.50]}]`}}}})
	return f, v, err
}

// A result that begins with ! is part of an error.
var cases = map[string]string{
	"0.1 + 0.2": "0.3", "price * 3": "0.30", "big - 1": "9223372036854775806", "decimal(big) + 1": "9223372036854775808",
	`len("ééé") + 99999999999999999999 + 0.000000000000000000001`: "100000000000000000002.000000000000000000001",
	"big + 1": "!overflow", "big * 2": "!overflow", "-big - 2": "!overflow", "-(-big - 1)": "!overflow", "abs(-big - 1)": "!overflow", "(-big - 1) * -1": "!overflow",
	"7 / 2": "3.5", "2 / 3": "0.66666666666666666667", "big / 0": "!zero", "big % 0": "!zero", "7 % 4": "3", "round(2.345, 2)": "2.35", "floor(-0.5)": "-1",
	"int(2.5)": "!whole", "max(1, price)": "1", "big > 9223372036854775806.5": "true", "price in [1, 0.1]": "true", "big not in [1]": "true",
	"none + 1": "", "none ?? 4": "4", "none == nil": "true", "none > 0 ? 1 : 2.5": "2.5", "big > 0 or 1 / (big - big) > 0": "true",
	"user.name | upper()": "ZOË", `$env["user.name"] matches "^Z"`: "true", `user.name == vars.x`: "false", `trim("xax", "x") + before("b?c", "?")`: "ab",
	`format(time("2026-01-31T10:05:00+01:00"), "15:04")`: "09:05", `normalize("e\u0308")`: "ë",
	`format(at, "2006-01-02")`: "2026-04-01", `format(none > 0 ? at : at ?? at, "Jan")`: "Apr", `format(max(at, at), "2")`: "1", `format(at, "2006-01-02T15:00", "UTC")`: "2026-03-31T15:00",
	`format(at, "yyyy-MM")`: "!layout", `format(at, "%Y")`: "!layout", `format(at, "YYYY-01")`: "!layout", `format(at, "2026-01-31")`: "!layout", `format(at, user.name)`: "!layout",
	`format(at, "2006", "Mars")`: "!zone", `format(at, "2006", user.name)`: "!zone",
	"len(items)": "2", "items[0]": "1", "int(items.0) + 0.5": "1.5", "items.1.a.0": "x", "items[-1].a[len(items) - 1]": "2.50", "len(items.1)": "1", `$env["items"].1["a"].1`: "2.50",
	"items.2": "", "items[-3]": "", "items.0.a": "", "items[none]": "", `"a.0" + 'b.1'`: "a.0b.1", "items.a": "!explode", "itmes.0": "!unknown field", "big[big]": "!no parts", "items[price]": "!key or an int",
	"5 * none ?? 2": "!two ways", "5 * (none + 1) ?? 2": "!two ways", "5 * (none ?? 2)": "10", "(5 * none) ?? 2": "2", "big == none ?? big": "true",
	"prise": `!did you mean "price"`, "lowr(user.name)": `!did you mean "lower"`, "user.name + 1": "!text and int", "1 +": "!mistake", "2 ** 8": "!not part", "round()": "!0 arguments",
}

func TestExpressions(t *testing.T) {
	for source, want := range cases {
		_, v, err := evaluate(source)
		part, refused := strings.CutPrefix(want, "!")
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), part) || !refused && v.String() != want {
			t.Errorf("%s gave %q and %v, want %q", source, v, err, want)
		}
	}
}

// FuzzCompile checks that a value has the type that was worked out for it.
func FuzzCompile(f *testing.F) {
	for source := range cases {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if f, v, err := evaluate(source); err == nil && v.Type != f.Type && (v.Type != record.Text || f.Type != record.Any) && (!v.IsNull() || !f.Optional) {
			t.Fatalf("%s has the type %v and the value %#v", source, f.Type, v)
		}
	})
}
