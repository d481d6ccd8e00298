package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale/internal/test/testservice"
)

func readText(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	testservice.Require(t, err)
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func TestPublishingOneSuiteKeepsTheOthers(t *testing.T) {
	dir := t.TempDir()
	testservice.Require(t, os.WriteFile(filepath.Join(dir, pageFile), []byte("before\n"+tableMark+"old\n"+tableMark+"after\n"), 0o600))
	race := func(suite, conditions string, ours float64) string {
		testservice.Require(t, publish(dir, suite, outcome{conditions, []result{
			{"gale", map[metric][]float64{recordRate: {ours}}}, {"Flink", map[metric][]float64{recordRate: {2}}},
		}}))
		return readText(t, dir, pageFile)
	}
	race("pages", "first", 100)
	race("sessions", "first", 2)
	if page := race("trending", "first", 8); strings.Contains(page, "mean") {
		t.Errorf("a mean of three jobs in\n%s", page)
	}
	race("payments", "second", 4)
	want := "before\n" + tableMark + `
|Work|gale|Against|Ratio|Target|
|---|---|---|---|---|
|'pages.yaml', M records/s|4|Flink 2|2|≥2|
|'sessions.yaml', M records/s|2|Flink 2|1|≥2 **missed**|
|'trending.yaml', M records/s|8|Flink 2|4|≥2|
|'payments.yaml', M records/s|4|Flink 2|2|≥2|
|**The four jobs, geometric mean**|||2|≥3 **missed**|

first
For 'payments': second

` + tableMark + "after\n"
	if page := race("pages", "first", 4); page != strings.ReplaceAll(want, "'", "`") {
		t.Errorf("got\n%s\nwant\n%s", page, want)
	}

	var svg struct {
		Panels []struct {
			Bars []struct {
				Width float64 `xml:"width,attr"`
			} `xml:"g>rect"`
		} `xml:"g"`
	}
	testservice.Require(t, xml.Unmarshal([]byte(readText(t, dir, chartFile)), &svg))
	for i, ratio := range []float64{2, 1, 4, 2} {
		if bars := svg.Panels[i].Bars; len(bars) != 2 || bars[0].Width != ratio*bars[1].Width {
			t.Errorf("the bars for a ratio of %v are %v", ratio, bars)
		}
	}
}

func TestThePublishedTableAndChartAreThoseOfTheRecord(t *testing.T) {
	const dir = "../docs"
	all, err := readRecord(dir)
	testservice.Require(t, err)
	files, err := all.files(dir)
	testservice.Require(t, err)
	for name, want := range files {
		if readText(t, dir, name) != want {
			t.Errorf("%s does not follow from %s; run the benchmark with -publish docs", name, recordFile)
		}
	}
}
