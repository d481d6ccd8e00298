package job_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

const (
	amounts   = "format: csv, fields: {region: text, amount: decimal}"
	logEnd    = ` [12/Mar/2026:08:00:02 +0000] "GET /a b HTTP/1.1" 200 512 "-" "curl/8.5.0"`
	keepInput = "filter: 'true'"
)

// Each input goes through a spout and one bolt, to CSV. A letter is given by a part of its cause.
func TestInputAsPeopleSaveIt(t *testing.T) {
	for name, c := range map[string]struct{ spout, bolt, input, want, letter string }{
		"marks below decide":    {amounts, "", "region,amount\nN,1.234\nS,\"12,50\"\n", "N,1234 S,12.50", ""},
		"commas suggest points": {amounts, "", "region,amount\nN,1.234\n", "N,1.234", ""},
		"nothing decides":       {amounts, "", "region;amount\nN;1.234\nS;5\n", "S,5", "set decimal_mark"},
		"both marks":            {amounts, "", "region;amount\nN;1,5\nS;2.5\nW;1.234\n", "N,1.5 S,2.5", "set decimal_mark"},
		"no cents":              {amounts, "", "region;amount\nN;45,- €\nS;1.200,- EUR\n", "N,45 S,1200", ""},
		"row of totals":         {amounts, "", "region,amount\nN,10\nTotal,10\n", "N,10", "row of totals"},
		"a key named Total":     {amounts + ", keep_totals: true", "", "region,amount\nTotal,10\n", "Total,10", ""},
		"second header":         {amounts, "", "region,units,amount\nN,2,100\nregion,amount,units\nS,250,3\n", "N,100 S,250", ""},
		"combining accent":      {amounts, "", "region,amount\nOrle\u0301ans,5\n", "Orl\u00e9ans,5", ""},
		"quotes between tabs":   {amounts, "", "region\tamount\n\"mug\t2\nplate\t3\n24\"\t4\n", `"""mug",2 plate,3 "24""",4`, ""},
		"stray quote":           {amounts, "", "region,amount\n\"b,1\na,2\npipe\",3\n", `a,2 "pipe""",3`, "not closed"},
		"no header":             {amounts + ", header: false", "", "N;1,5\nS;2\n", "N,1.5 S,2", ""},
		"spaces":                {amounts + ", delimiter: space", "", "region  amount\nN       1\n", "N,1", ""},
		"backslashes":           {amounts, "", "region,amount\n\"5\\\"\",1\nS,2\nW,3\n", `"5""",1 S,2 W,3`, ""},
		"names after #Fields":   {amounts, "", "#Software: x\n#Fields: region amount\nN 1\n#Date: y\nS 2\n", "N,1 S,2", ""},
		"nulls":                 {`format: csv, fields: {k: text, n: "int?", gone: "time?"}`, "", "k,n\nNA,NA\nb,\\N\n", "NA,, b,,", ""},
		"dates below decide":    {"format: csv, fields: {d: time}", "", "d\n01/02/2026\n01/13/2026\n", "2026-01-02T00:00:00Z 2026-01-13T00:00:00Z", ""},
		"spreadsheet's days":    {"format: csv, fields: {d: time}", "", "d\n2026-01-05\n46027\n", "2026-01-05T00:00:00Z", "spreadsheet"},

		"JSON array":          {"format: json, fields: {k: text}", "", "[\n {\n  \"k\": \"a\",\n  \"x\": [\n   {\"k\": \"inner\"}\n  ]\n },\n {\"k\": \"b\"}\n]\n", "a b", ""},
		"any takes null":      {"format: json, fields: {k: int, d: any}", "", `{"k":1,"d":null}`, "1,", ""},
		"dotted parent":       {"format: json, fields: {a.b.c.d: text}", "", `{"a.b":{"c.d":"x"}}`, "x", ""},
		"path into an array":  {`format: json, fields: {k: int, items.0.price: "decimal?"}`, "", `{"k":1}` + "\n" + `{"k":2,"items":[{"price":1}]}`, "1, 2,1", ""},
		"JSON is plain":       {"format: json, fields: {n: int}", "", `{"n":"7"}` + "\n" + `{"n":"(404)"}`, "7", "not a plain number"},
		"JSON as people do":   {`format: json, fields: {n: decimal}, decimal_mark: ",", currency: EUR`, "", `{"n":"1.200,5 €"}` + "\n" + `{"n":1.5}`, "1200.5 1.5", ""},
		"Docker's line break": {"format: json, fields: {log: text}", "parse: common", `{"log":"::1 - - [12/Mar/2026:08:00:02 +0000] \"-\" 400 45\n"}`, "::1,-,2026-03-12T08:00:02Z,-,,,400,45", ""},

		"carriage return":     {"", "map: {line: len(line)}", "10%\r60%\nbye\n", "7 3", ""},
		"delimiter of a bolt": {"", "parse: {" + amounts + "}", "N,1\nNord;12,50\n", "N,1", "set delimiter"},
		"currency in a bolt":  {"", "parse: {" + amounts + "}", "N,1\nS,$5\n", "N,1", "set currency"},
		"site before client":  {"", "parse: common", "shop.example:443 192.0.2.7 - ada" + logEnd, "192.0.2.7,ada,2026-03-12T08:00:02Z,GET /a b HTTP/1.1,GET,/a b,200,512", ""},
		"syslog at New Year": {"", `parse: {format: regex, pattern: '^(?P<at>.{15})', fields: {at: time}, timezone: UTC}`,
			"Dec 31 23:59:59 web a\nJan  1 00:00:01 web b\n", "2024-12-31T23:59:59Z 2025-01-01T00:00:01Z", ""},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, "in", c.input)
			must(t, os.Chtimes("in", time.Time{}, time.Date(2025, 1, 1, 0, 0, 1, 0, time.UTC)))
			if c.bolt == "" {
				c.bolt = keepInput
			}
			run(t, atLeastOnce+"spouts:\n  in: {file: {path: in, "+c.spout+"}}\nbolts:\n  b: {input: in, "+c.bolt+"}\n  out: {input: b, file: out.csv}\n")
			_, rows, _ := strings.Cut(strings.TrimSpace(content(t, "out.csv")), "\n")
			equal(t, strings.ReplaceAll(rows, "\n", " "), c.want)
			letters, _ := os.ReadFile("test.dead.jsonl")
			if contains(t, string(letters), c.letter); strings.Count(string(letters), "\n") != min(len(c.letter), 1) {
				t.Errorf("the dead letters are %s", letters)
			}
		})
	}
}

func summingFiles(settings, spout string) string {
	return exactlyOnce + "spouts:\n  in: {file: {path: '*.csv', " + amounts + settings + "}" + spout + `}
bolts:
  sums: {input: in, aggregate: {by: region, count: n, sum: amount}}
  save: {input: sums, sql: totals}
`
}

func TestCurrenciesAreNeverAddedUp(t *testing.T) {
	const dollars, euros = "region,amount\na,$10\na,$1\n", "region,amount\na,€10\na,5\n"
	for name, runs := range map[string][][]string{
		"one run":  {{"1.csv", dollars, "2.csv", euros}},
		"two runs": {{"1.csv", dollars}, {"2.csv", euros}},
		"appended": {{"1.csv", dollars}, {"1.csv", dollars + euros}},
		"replaced": {{"1.csv", dollars}, {"1.csv", "", "2.csv", "region,amount\nb,1\n"}, {"2.csv", "", "3.csv", euros}},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t)
			var total string
			for _, files := range runs {
				for i := 0; i < len(files); i += 2 {
					if must(t, os.WriteFile(files[i], []byte(files[i+1]), 0o600)); files[i+1] == "" {
						must(t, os.Remove(files[i]))
					}
				}
				total = query(t, run(t, summingFiles("", "")), "SELECT amount FROM totals WHERE region = 'a'")
			}
			equal(t, total, "16")

			must(t, os.WriteFile("4.csv", []byte("region,amount\na,€7\n"), 0o600))
			j, err := load(t, summingFiles(", currency: €", ""))
			must(t, err)
			contains(t, j.Run(t.Context()), "EUR")
			equal(t, query(t, j, "SELECT amount FROM totals WHERE region = 'a'"), "16")
		})
	}
}

// messyFile returns the lines of a table. Its first mark is clear, or the rows below it would count as far as they are written.
func messyFile(random *rand.Rand) []string {
	d, swapped := []string{",", ";", "\t"}[random.IntN(3)], false
	lines := []string{"region" + d + "amount", "a" + d + []string{`"0,5"`, "0.5"}[random.IntN(2)]}
	for range 60 {
		key := string(rune('a' + random.IntN(3)))
		amount := []string{"7", "7", "7", "1.234", `"1,234"`, "€5", "5 EUR", "$5", "NULL", "(3)", `"45,-"`}[random.IntN(11)]
		switch random.IntN(30) {
		case 0:
			amount = []string{`"12,50"`, "3.75"}[random.IntN(2)]
		case 1:
			key, amount, swapped = "region", "amount", !swapped
		case 2:
			key = "\"two\r\nlines\""
		case 3:
			key = "Total"
		case 4: // with rows below it, so that it is never the last that a run sees
			lines = append(lines, `"stray`+d+"1"+strings.Repeat("\n7"+d+"7", 3))
		}
		if swapped {
			key, amount = amount, key
		}
		lines = append(lines, key+d+amount)
	}
	return lines
}

func TestTotalsDependOnlyOnTheInput(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		files := [][]string{messyFile(random), messyFile(random)}
		results := func(spout string, runs int) (totals, letters string) {
			inFolder(t)
			for i := 1; i <= runs; i++ {
				left := 1000
				if i < runs {
					left = 124*(i-1)/(runs-1) + 2 + random.IntN(124/runs)
				}
				for f, lines := range files {
					if n := min(left, len(lines)); n > 0 {
						must(t, os.WriteFile(fmt.Sprint(f, ".csv"), []byte(strings.Join(lines[:n], "\n")+"\n"), 0o600))
						left -= n
					}
				}
				j, err := load(t, summingFiles("", spout))
				must(t, err)
				if err := j.Run(t.Context()); err != nil && !strings.Contains(err.Error(), "dead letter") {
					t.Fatal(err)
				}
				totals, letters = query(t, j, "SELECT * FROM totals"), query(t, j, "SELECT origin FROM dead_letters")
			}
			return totals, letters
		}
		totals, letters := results("", 1)
		if totals == "" || letters == "" {
			t.Fatalf("seed %d gives the totals %q and the letters %q", seed, totals, letters)
		}
		for spout, runs := range map[string]int{", parallelism: 4, batch_size: 7": 1, ", parallelism: 2": 4} {
			if gotTotals, gotLetters := results(spout, runs); gotTotals != totals || gotLetters != letters {
				t.Errorf("seed %d%s, in %d runs:\ngot  %s\n     %s\nwant %s\n     %s", seed, spout, runs, gotTotals, gotLetters, totals, letters)
			}
		}
	}
}
