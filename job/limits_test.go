package job_test

import (
	"fmt"
	"strings"
	"testing"
)

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("N", fmt.Sprint(i+1), "P", fmt.Sprint(i)).Replace(format))
	}
	return text.String()
}

func TestJobsPastALimitAreRefused(t *testing.T) {
	inFolder(t)
	mapping := atLeastOnce + "spouts: {in: {file: in.txt}}\nbolts:\n  m:\n    input: in\n    map:\n"
	x := `"` + strings.Repeat("x", 3000) + `"`
	for text, want := range map[string]string{
		mapping + "      a0: &e 'line" + strings.Repeat("+line", 1999) + "'\n" + repeated(19_999, "      aN: *e\n"):                                             "larger than 4 MiB",
		mapping + "      a0: &e 'len(replace(vars.x, \"x\", vars.x))'\n" + repeated(1000, "      aN: *e\n") + "variables: {x: " + x + "}":                       "larger than 4 MiB",
		atLeastOnce + "variables: {v: " + strings.Repeat("x", 400_000) + "}\n" + strings.Replace(copying, "in.txt", `"`+strings.Repeat("${v}", 100_000)+`"`, 1): "larger than 4 MiB",
		mapping + repeated(2001, "      aN: line\n"):                                                                                "the limit is 2000",
		atLeastOnce + copying + repeated(1000, "  bN: {input: in, filter: true}\n"):                                                 "the limit is 1000",
		atLeastOnce + strings.Replace(copying, "in.txt", "{path: in.txt, format: json, fields: ["+repeated(16_385, "aN, ")+"]}", 1): "the limit is 16384",
		mapping + repeated(1000, "      aN: nope(line)\n"):                                                                          "there are more mistakes",
	} {
		_, err := load(t, text)
		contains(t, err, want)
	}
}

func TestComputedTextsPastALimitAreLetters(t *testing.T) {
	for formulas, want := range map[string]string{
		`n: 'len(replace(line, "a", line))'`:                                                         "longer than 16 MiB",
		"a0: line + line" + repeated(39, ", aN: aP + aP"):                                            "longer than 16 MiB",
		"a0: 'replace(line, \"a\", \"" + strings.Repeat("b", 160) + "\")'" + repeated(9, ", aN: a0"): "longer than 64 MiB together",
	} {
		inFolder(t, "in.txt", strings.Repeat("a", 100_000)+"\n")
		j, err := load(t, exactlyOnce+"spouts: {in: {file: in.txt}}\nbolts: {m: {input: in, map: {"+formulas+"}}}")
		must(t, err)
		_ = j.Run(t.Context()) // its only record is a letter, which is not what is tested here
		contains(t, query(t, j, "SELECT origin, cause FROM dead_letters"), "in.txt:1", want)
	}
}
