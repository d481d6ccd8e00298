package conn

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func FuzzParsePartition(f *testing.F) {
	for _, name := range []string{"orders/3", "orders/03", "orders/-1", "/3", "orders", "a/b/1", "a/2147483648"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		p, ok := ParsePartition(name)
		if ok && (p.String() != name || p.Number < 0 || p.Topic == "") || name == "orders/3" && (!ok || p != Partition{"orders", 3}) {
			t.Errorf("%q gives %#v, %v", name, p, ok)
		}
	})
}

func TestAddresses(t *testing.T) {
	for broker, want := range map[string]bool{
		"kafka": true, "kafka:9092": true, "[::1]:9092": true,
		"": false, "kafka:": false, ":9092": false, "kafka:65536": false, "a:1,b:2": false,
		"kafka://kafka:9092": false, "user:secret@kafka:9092": false, "user:secret": false,
	} {
		if isAddress(broker) != want {
			t.Errorf("%q: want %v", broker, want)
		}
	}
}

// Nothing is dialled here.
func TestPasswordStaysOnLoopbackUnlessAllowed(t *testing.T) {
	for broker, local := range map[string]bool{
		"localhost": true, "LOCALHOST:9092": true, "127.0.0.2:9092": true, "[::1]:9092": true,
		"kafka.invalid": false, "localhost.invalid:9092": false, "192.0.2.1:9092": false,
	} {
		s := Settings{Brokers: []string{"localhost", broker}, SASL: " plain", User: "me", Password: "secret"}
		if _, err := s.Options(); (err == nil) != local || err != nil && !strings.Contains(err.Error(), "AllowCleartext") {
			t.Errorf("%s: got %v", broker, err)
		}
		secured, scram, allowed := s, s, s
		secured.TLS, scram.SASL, allowed.AllowCleartext = new(tls.Config), "SCRAM-SHA-256", true
		for _, s := range []Settings{secured, scram, allowed} {
			if _, err := s.Options(); err != nil {
				t.Errorf("%s: got %v", broker, err)
			}
		}
		dialled := false
		_, err := onlyLoopback(func(context.Context, string, string) (net.Conn, error) { dialled = true; return nil, nil })(t.Context(), "tcp", broker)
		if dialled != local || IsMisconfigured(err) == local {
			t.Errorf("advertised as %s: dialled %v, %v", broker, dialled, err)
		}
	}
}

func TestMarkVersion1StaysAsItIs(t *testing.T) {
	stored, err := os.ReadFile("testdata/mark-v1.json")
	want := Mark{Version: 1, TopicID: "AAAAAAAAAAAAAAAAAAAAQg==", Start: 2, End: 7}
	if got, parseErr := parseMark(stored); err != nil || parseErr != nil || got != want || !bytes.Equal(want.encode(), bytes.TrimSpace(stored)) {
		t.Errorf("it is read as %+v and written as %s: %v, %v", got, want.encode(), err, parseErr)
	}
	for value, want := range map[string]string{`{"version":2,"end":"x"}`: "version 2", `{}`: "damaged", `{"version":1,"start":-1}`: "damaged"} {
		if _, err := parseMark([]byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

func FuzzMark(f *testing.F) {
	f.Add([]byte(`{"version":1,"end":3}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		if m, err := parseMark(value); err == nil {
			if again, err := parseMark(m.encode()); again != m || err != nil {
				t.Errorf("%+v comes back as %+v, %v", m, again, err)
			}
		}
	})
}

func TestCutTakesFromTheLongestFields(t *testing.T) {
	long := make([]byte, 5000)
	headers := []kgo.RecordHeader{{Key: "gale-origin", Value: []byte("in/0@7")}, {Key: "gale-cause", Value: long}}
	r := &kgo.Record{Key: long, Value: []byte("short"), Headers: headers}
	if limit := Limit(2000); !limit.Cut(r) || Size(r) > limit.RecordBytes() || string(r.Value) != "short" || string(r.Headers[0].Value) != "in/0@7" || len(headers[1].Value) != len(long) {
		t.Errorf("it has %d bytes, the value %q and the origin %q", Size(r), r.Value, r.Headers[0].Value)
	}
	for cuts := 0; Limit(2000).Cut(r); cuts++ {
		if cuts > 20 {
			t.Fatal("a topic that refuses everything would be tried for ever")
		}
	}
}
