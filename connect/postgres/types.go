package postgres

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/internal/dialect"
)

// types are those of a new table's columns.
var types = map[dialect.Kind]string{
	dialect.Text: "TEXT", dialect.Int: "BIGINT", dialect.Float: "DOUBLE PRECISION", dialect.Bool: "BOOLEAN",
	dialect.Bytes: "BYTEA", dialect.Decimal: "NUMERIC", dialect.Time: "TIMESTAMPTZ", dialect.Bucket: "TIMESTAMPTZ",
}

// modifiers matches the numbers in a type such as numeric(12,2).
var modifiers = regexp.MustCompile(`\((\d+)(?:,(\d+))?\)`)

// declared is a type's name, apart from its numbers. size is -1 if it has none.
type declared struct {
	name        string
	size, scale int
}

func formOf(column dialect.Column, kind dialect.Kind) (dialect.Form, bool) {
	if column.Enum {
		return dialect.Form{Parameter: column.Type, Refuses: unordered}, kind == dialect.Text
	}
	d := declared{name: modifiers.ReplaceAllString(column.Type, ""), size: -1}
	if numbers := modifiers.FindStringSubmatch(column.Type); numbers != nil {
		d.size, _ = strconv.Atoi(numbers[1])
		d.scale, _ = strconv.Atoi(numbers[2])
	}
	switch kind {
	case dialect.Text:
		return d.textForm()
	case dialect.Int, dialect.Decimal, dialect.Float:
		return d.numberForm(kind)
	case dialect.Time, dialect.Bucket:
		if kind == dialect.Bucket && d.isText() {
			return dialect.Form{Parameter: "text"}, true
		}
		return d.timeForm()
	}
	return dialect.Form{Parameter: d.name}, strings.EqualFold(d.name, types[kind])
}

// unordered are the roles refused for types that do not sort as their text does.
var unordered = []dialect.Role{dialect.Min, dialect.Max}

func (d declared) isText() bool { return d.name == "text" || d.name == "character varying" }

func (d declared) textForm() (dialect.Form, bool) {
	form := dialect.Form{Parameter: d.name, Refuses: unordered}
	switch d.name {
	case "uuid":
		form.Canonical = canonicalUUID
	case "inet":
		form.Canonical = canonicalAddress
	case "json":
		form.Refuses, form.Canonical = append([]dialect.Role{dialect.Key}, unordered...), func(s string) (string, bool) { return s, json.Valid([]byte(s)) }
	case "jsonb":
		form.Refuses, form.Canonical = append([]dialect.Role{dialect.Key}, unordered...), checkJSONB
	default:
		return dialect.Form{Parameter: "text", MaxChars: max(d.size, 0)}, d.isText()
	}
	return form, true
}

func (d declared) numberForm(kind dialect.Kind) (dialect.Form, bool) {
	form := dialect.Form{Parameter: types[kind]}
	switch d.name {
	case "double precision":
		if form.Parameter = d.name; kind != dialect.Float {
			form.Float, form.Refuses = true, []dialect.Role{dialect.Key}
		}
		return form, true
	case "real":
		// With six digits, a sum would be rounded at each commit.
		return dialect.Form{Parameter: "double precision", Float: true, Refuses: []dialect.Role{dialect.Key, dialect.Sum}}, true
	case "smallint", "integer", "bigint":
		form.Range = dialect.IntRange(map[string]int{"smallint": 16, "integer": 32, "bigint": 64}[d.name])
	case "numeric":
		if d.size > 0 {
			most := decimal.New(1, int32(d.size-d.scale)).Sub(decimal.New(1, int32(-d.scale)))
			form.Range = &dialect.Range{Least: most.Neg(), Most: most, Scale: int32(d.scale)}
		}
	default:
		return form, false
	}
	return form, kind != dialect.Float
}

// timeForm gives a timestamp without a zone the time in UTC, since a local one can be two instants.
func (d declared) timeForm() (dialect.Form, bool) {
	form := dialect.Form{Parameter: d.name, Step: time.Microsecond}
	switch {
	case d.name == "date":
		form.Step = dialect.Day
	case d.name != "timestamp with time zone" && d.name != "timestamp without time zone":
		return form, false
	case d.size >= 0:
		form.Step = time.Duration(math.Pow10(9 - d.size))
	}
	return form, true
}

func canonicalUUID(s string) (string, bool) {
	if len(s) > 2 && s[0] == '{' && s[len(s)-1] == '}' {
		s = s[1 : len(s)-1]
	}
	bytes, err := hex.DecodeString(strings.ReplaceAll(s, "-", ""))
	return hex.EncodeToString(bytes), err == nil && len(bytes) == 16
}

func canonicalAddress(s string) (string, bool) {
	if address, err := netip.ParseAddr(s); err == nil {
		return address.String(), address.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(s)
	if prefix.IsSingleIP() {
		return prefix.Addr().String(), true
	}
	return prefix.String(), err == nil
}

// checkJSONB refuses what jsonb would: a NUL, or half a surrogate pair; and what it would drop: the first of two members with one name.
func checkJSONB(s string) (string, bool) {
	return s, jsontext.Value(s).IsValid() && !strings.Contains(strings.ReplaceAll(s, `\\`, ""), `\u0000`)
}
