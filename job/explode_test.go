package job_test

import "testing"

const orderItems = `spouts:
  orders: {file: {path: in.txt, format: json, fields: {id: int, items: any, items.0.sku: "text?"}}}
bolts:
  each:
    input: orders
    explode: {field: items, into: item, index: n, fields: {sku: text, price: decimal}}
  mixed: {input: each, parallelism: 3, map: {sku: item.sku, price: item.price}}
  sums: {input: mixed, aggregate: {by: sku, sum: price}}
  totals: {input: sums, sql: totals}
  last: {input: mixed, sql: {table: last, key: id, fields: [id, n, sku]}}
  sizes: {input: orders, map: {size: len(items), first: items.0.sku, end: "items[-1].sku"}}
  orders_out: {input: sizes, sql: {table: sizes, fields: [id, size, first, end]}}
`

const orderItemsInput = `{"id":1,"items":[{"sku":"a","price":1.10},{"sku":"b","price":2},{"sku":"c","price":3}]}
{"id":2,"items":[]}
{"id":3}
{"id":4,"items":[{"sku":"a","price":5},{"sku":"b"}]}
`

func TestExplode(t *testing.T) {
	inFolder(t, "in.txt", orderItemsInput)
	j := run(t, exactlyOnce+orderItems)
	equal(t, query(t, j, "SELECT * FROM totals"), "a 1.10; b 2; c 3")
	equal(t, query(t, j, "SELECT * FROM last"), "1 2 c")
	equal(t, query(t, j, "SELECT * FROM sizes"), "1 3 a c; 2 0; 3; 4 2 a b")
	equal(t, refused(t, j), "each in.txt:4")
	contains(t, openLetters(t, j)[0].Cause, `field "items": item 1: field "price" is missing`)

	mended := edited(exactlyOnce+orderItems, "price: decimal", `price: "decimal?"`, "item.price", `"item.price ?? 0"`)
	j = run(t, mended)
	equal(t, query(t, j, "SELECT * FROM totals")+refused(t, j), "a 6.10; b 2; c 3")
	refusal(t, edited(mended, "{sku: text,", "{name: text,", "sku: item.sku", "sku: item.name"), "sku of the items in items")
}

func TestExplodeValuesInAText(t *testing.T) {
	inFolder(t, "in.txt", "[1, \"2\"]\n[3\n{}\n[4]\n")
	j := run(t, atLeastOnce+`spouts: {in: {file: in.txt}}
bolts:
  each: {input: in, explode: {type: int}}
  out: {input: each, file: out.txt}
`)
	equal(t, sortedLines(t, "out.txt"), `{"item":1}; {"item":2}; {"item":4}`)
	equal(t, refused(t, j), "each in.txt:2; each in.txt:3")
}

func TestMistakesInExplode(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"field: items", "field: itmes"}:                          `job.yaml:9: bolt "each": its input has no field "itmes"; did you mean "items"`,
		{"field: items", "field: id"}:                             `the field "id" is int`,
		{"into: item, index: n, fields: {", "fields: {id: int, "}: `job.yaml:9: bolt "each": its input has a field "id" already`,
		{"index: n", "index: id"}:                                 "give the index another name",
		{"index: n", "type: int"}:                                 "type does not go with fields",
	} {
		_, err := load(t, edited(exactlyOnce+orderItems, change[0], change[1]))
		contains(t, err, want)
	}
}

func TestItemsKeepTheirTimeAndOrder(t *testing.T) {
	inFolder(t, "in.txt", `{"at":"2026-01-31T09:05:00Z","items":[5,9,1,4]}`+"\n"+`{"at":"2026-01-31T10:05:00Z","items":[2]}`+"\n")
	finishFile(t, "names.csv", "item,name\n5,five\n9,nine\n1,one\n4,four\n2,two\n")
	j := run(t, exactlyOnce+`spouts:
  in: {file: {path: in.txt, format: json, fields: {at: time, items: any}}, time: {field: at, lateness: 1m}}
bolts:
  each: {input: in, explode: items}
  named: {input: each, parallelism: 3, lookup: {file: names.csv, on: item, fields: name}}
  hours: {input: named, window: {tumbling: 1h, count: n, first: {a: name}, last: {z: name}}}
  save: {input: hours, sql: hours}
`)
	equal(t, query(t, j, "SELECT n, a, z FROM hours"), "1 two two; 4 five four")
}
