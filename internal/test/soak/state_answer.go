package main

import (
	"cmp"
	"slices"
)

// The settings of the stateful topology, in seconds.
const (
	lateness         = 10
	sessionGap       = 6
	slidingSize      = 60 // a busy key has so many slices that they get rows of their own
	joinFrom, joinTo = -2, 5
	horizon          = 8
)

// visit is a record of a stateful trial. Its time is in whole seconds, so that many fall on bounds.
type visit struct {
	ID, At int64
	Key    string
}

// stateRow is a row of any of its tables.
type stateRow struct {
	key     string
	a, b, c int64
}

// stateAnswer works out how often each table has each row, in the slow and obvious way.
func stateAnswer(input [2][]visit) map[string]map[stateRow]int {
	tables := map[string]map[stateRow]int{"sessions": {}, "sliding": {}, "pairs": {}, "firsts": {}, "late": {}}
	byKey := [2]map[string][]visit{{}, {}}
	for side, visits := range input {
		var newest int64
		for _, v := range visits {
			if newest = max(newest, v.At); v.At < newest-lateness {
				tables["late"][stateRow{key: v.Key, a: v.ID}]++
			} else {
				byKey[side][v.Key] = append(byKey[side][v.Key], v)
			}
		}
	}
	for key, visits := range byKey[0] {
		slices.SortStableFunc(visits, func(a, b visit) int { return cmp.Compare(a.At, b.At) })
		var sessionStart int
		var first visit
		for i, v := range visits {
			if i == len(visits)-1 || visits[i+1].At > v.At+sessionGap {
				tables["sessions"][stateRow{key, visits[sessionStart].At, v.At, int64(i + 1 - sessionStart)}]++
				sessionStart = i + 1
			}
			if i == 0 || v.At > first.At+horizon {
				first = v
				tables["firsts"][stateRow{key: key, a: v.ID}]++
			}
			matched := false
			for _, r := range byKey[1][key] {
				if v.At+joinFrom <= r.At && r.At <= v.At+joinTo {
					matched = true
					tables["pairs"][stateRow{key: key, a: v.ID, b: r.ID}]++
				}
			}
			if !matched {
				tables["pairs"][stateRow{key: key, a: v.ID}]++
			}
		}
	}
	for key, visits := range byKey[1] {
		counts, rows := map[int64]int64{}, map[int64]stateRow{}
		for _, v := range visits {
			for start := v.At - slidingSize + 1; start <= v.At; start++ {
				counts[start]++
			}
		}
		for start, n := range counts {
			r := rows[start/100]
			rows[start/100] = stateRow{key, start / 100, r.b + n, max(r.c, n)}
		}
		for _, r := range rows {
			tables["sliding"][r]++
		}
	}
	return tables
}
