package kafka_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gale/gale/connect/kafka"
)

func TestJSONChangesNothingInSilence(t *testing.T) {
	decode := func(text string) (map[string]any, error) {
		return kafka.JSON[map[string]any](kafka.Record{Value: []byte(text)})
	}
	if got, err := decode("\uFEFF" + `{"id": 9007199254740993}`); err != nil || got["id"] != json.Number("9007199254740993") {
		t.Errorf("got %v, %v; want every digit", got, err)
	}
	for text, want := range map[string]string{"{\"shop\": \"caf\xe9\"}": "not UTF-8", "null": "null", "{} {}": "text follows"} {
		if _, err := decode(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", text, err, want)
		}
	}
}
