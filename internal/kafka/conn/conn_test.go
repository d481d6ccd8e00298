package conn

import "testing"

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
