package redis

import (
	"encoding/json"
	"testing"
)

func TestJSONChangesNoValue(t *testing.T) {
	decode := func(text string) (map[string]any, error) {
		return JSON[map[string]any]("json")(Entry{Fields: map[string]string{"json": text}})
	}
	if got, err := decode("\uFEFF{\"id\": 9007199254740993}\r\n"); err != nil || got["id"] != json.Number("9007199254740993") {
		t.Errorf("got %v and the error %v", got, err)
	}
	for text, problem := range map[string]string{
		"{\"shop\": \"caf\xe9\"}": "not UTF-8", "null": "null", "": "empty", "{} {}": "text follows", "{": "unexpected",
	} {
		_, err := decode(text)
		wantError(t, err, problem)
	}
}
