package exactjson

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/gale/gale/internal/test/mutate"
)

type (
	place struct {
		K string `json:"k,omitempty"`
		N *int8
	}
	hidden struct{ Z uint16 }
	tree   struct{ Next *tree }

	everything struct {
		hidden
		S       string
		I       int64 `json:"i"`
		F       float32
		B       bool
		T       time.Time
		Num     json.Number
		P       *place
		L       []place
		Raw     json.RawMessage
		Any     any
		IP      netip.Addr
		Tree    tree
		Ignored string `json:"-"`
		Dash    int    `json:"-,"` //nolint:staticcheck // an odd tag, on purpose
		s       string //nolint:unused // a key must not reach it
	}
)

var records = []string{
	`{"s":"a\n\u00e9","S":"é","i":-9223372036854775808,"z":65535}`,
	`{"f":3.4e38,"b":true,"num":1.50,"-":1,"Ignored":"x","b":null}`,
	`{"t":"2026-01-31T09:05:00.25Z","T":null,"ip":"10.0.0.1"}`,
	`{"t":"2026-01-31T09:05:00+01:00","i":999999999999999999}`,
	`{"p":{"k":"a"},"p":{"n":127},"l":[{"k":"b"},null,{"n":null}]}`,
	`{"p":{"k":"a"},"p":null,"l":[],"raw":null,"any":[1.0]}`,
	`{"raw": {"a": 1} ,"tree":{"next":{"next":null}}}`,
}

func check[T any](t *testing.T, text string) {
	t.Helper()
	got, gotErr := Decode[T](text)
	want, wantErr := decodeInFull[T](text)
	if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: got %+v, %v; want %+v, %v", text, got, gotErr, want, wantErr)
	}
}

func TestTheShortCutAgreesWithEncodingJSON(t *testing.T) {
	for _, record := range records {
		if !new(filler).record(reflect.ValueOf(new(everything)).Elem(), planOf(reflect.TypeFor[everything]()), record) {
			t.Errorf("%s is left to encoding/json", record)
		}
		for text := range mutate.JSON(record) {
			check[everything](t, text)
		}
		check[*everything](t, record)
	}
	for _, text := range []string{`{"ſ":"a"}`, `{"p":{"K":"a"}}`, `{"\u0073":"a"}`, `{"s":"\ud800"}`, `{"l":[{"k":"a"}],"l":[{}]}`, `{"num":"1"}`, "\ufeff{} "} {
		check[everything](t, text)
	}
}

func TestFieldsThatEncodingJSONChoosesAmong(t *testing.T) {
	const text = `{"a":"1","A":"2","z":3,"k":"4","b":"aGk="}`
	check[struct {
		One string `json:"a"`
		Two string `json:"A"`
	}](t, text)
	check[struct {
		hidden
		Z int
	}](t, text)
	check[struct{ *place }](t, text)
	check[struct {
		A int `json:"a,string"`
	}](t, text)
	check[struct {
		K string `json:"'"` //nolint:staticcheck // a malformed tag, on purpose
	}](t, text)
	check[struct{ B []byte }](t, text)
	check[struct{ K struct{ json.RawMessage } }](t, text)
}

func TestARecordsStringsTakeOneAllocation(t *testing.T) {
	decode := NewDecoder[struct {
		Page, Visitor string
		Time          time.Time
		Bytes         int
	}]()
	if n := testing.AllocsPerRun(10, func() {
		if click, err := decode(`{"time":"2026-01-01T00:00:00Z","visitor":"v1","page":"/p","tags":["a"],"bytes":4135}`); err != nil || click.Page != "/p" {
			t.Fatal(click, err)
		}
	}); n != 1 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range records {
		f.Add(seed)
	}
	f.Fuzz(check[everything])
}
