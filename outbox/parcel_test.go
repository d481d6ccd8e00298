package outbox

import (
	"reflect"
	"testing"
)

func FuzzScan(f *testing.F) {
	f.Add(appendRefusal(parcelID{1}.header(), &entry{Effect{[]byte{}, []byte("v"), nil}, 300, 2, []byte("cause")}), true)
	f.Add(appendEffect(parcelID{1}.header(), 0, &Effect{}), false)
	f.Add(append(parcelID{1}.header(), 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1), false)
	f.Fuzz(func(t *testing.T, data []byte, refusals bool) {
		var first, second []entry
		id, err := scan(data, refusals, func(e entry) { first = append(first, e) })
		if err != nil {
			return
		}
		again := repacking{id: id}
		for _, e := range first {
			again.keep(&e)
			again.refuse(&e)
		}
		if data = again.Data; refusals {
			data = again.Refused
		}
		if same, err := scan(data, refusals, func(e entry) { second = append(second, e) }); err != nil || same != id || !reflect.DeepEqual(first, second) {
			t.Errorf("%v is written and read as %v, %v", first, second, err)
		}
	})
}
