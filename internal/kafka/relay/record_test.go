package relay

import (
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kafkatxn "github.com/gale/gale/internal/kafka/txn"
)

func TestMetaVersion1(t *testing.T) {
	want := kgo.Record{Key: []byte("k"), Context: kafkatxn.Placed, Timestamp: time.UnixMilli(1700000000000), Headers: []kgo.RecordHeader{{Key: "h"}}}
	e := EffectOf(&want)
	if stored, err := os.ReadFile("testdata/meta-v1.txt"); err != nil || strings.TrimSpace(string(stored)) != hex.EncodeToString(e.Meta) {
		t.Fatalf("it is written as %x, %v", e.Meta, err)
	}
	var got kgo.Record
	if err := fill(&got, &e); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("it is read as %+v, %v", got, err)
	}
	e.Meta[2] = 2
	if err := fill(&got, &e); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer version gives %v", err)
	}
}
