package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gale/gale/connect/sqldb"
)

const countStateRows = "rows of stateful trials checked"

var errWrongRow = errors.New("a wrong row")

// stateTrial runs windows, a join and de-duplication over growing input, through kills.
type stateTrial struct {
	dice
	order    stateOrder
	patience time.Duration
	counts   tally
	// forget plants a bug: the keys are deleted after each check.
	forget bool

	input [2][]visit
	now   [2]int64
}

func (t *stateTrial) run() error {
	t.now = [2]int64{1e9, 1e9}
	parts := t.between(2, 5)
	for part := 1; part <= parts; part++ {
		if err := errors.Join(t.grow(0), t.grow(1)); err != nil {
			return err
		}
		t.order.Final = part == parts && t.oneIn(2)
		// Some parts get no run that ends, so new input meets a job that was cut short.
		kills, ended := t.between(0, 3), false
		for life := 0; life < kills || life == kills && (part == parts || !t.oneIn(4)); life++ {
			var err error
			if ended, err = t.live(life < kills); err == nil && ended {
				err = t.check()
			}
			if err != nil {
				return fmt.Errorf("part %d, life %d, with %d tasks and batches of %d: %w", part, life+1, t.order.Tasks, t.order.BatchSize, err)
			}
		}
	}
	return nil
}

func (t *stateTrial) grow(side int) error {
	f, err := os.OpenFile(t.order.input(side), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	for range pick(t.dice, 0, 3, 100, 200, 200) {
		if t.now[side] += int64(t.IntN(2)); t.oneIn(150) {
			t.now[side] += 70
		}
		v := visit{int64(len(t.input[side]) + 1), t.now[side] - int64(t.IntN(lateness+4)), fmt.Sprint("k", t.IntN(pick(t.dice, 1, 30)))}
		t.input[side] = append(t.input[side], v)
		fmt.Fprintf(&lines, `{"ID":%d,"At":%d,"Key":%q}`+"\n", v.ID, v.At, v.Key)
	}
	_, err = lines.WriteTo(f)
	return errors.Join(err, f.Close())
}

// live runs one process, and reports whether it got to the end. A doomed one is killed around some commit, if it makes any.
func (t *stateTrial) live(doomed bool) (ended bool, _ error) {
	o := &t.order
	o.Tasks, o.BatchSize, o.CacheBytes = t.between(1, 4), pick(t.dice, 0, t.between(10, 30), t.between(30, 150)), pick(t.dice, 0, 2000)
	fatal, delay := pick(t.dice, 1, 2, t.between(1, 8), 1000), time.Duration(t.IntN(pick(t.dice, 3000, 30_000)))*time.Microsecond
	order, err := json.Marshal(o)
	var log bytes.Buffer
	cmd := selfAs(roleState)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(order), &log
	out, pipeErr := cmd.StdoutPipe()
	if err = cmp.Or(err, pipeErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, err
	}
	t.counts[countLives]++
	kill := func() { _ = cmd.Process.Kill() } // fails only if it has exited
	hang := time.AfterFunc(t.patience, kill)
	var provisional, killed bool
	for commits, n := json.NewDecoder(out), 1; commits.Decode(&provisional) == nil; n++ {
		if hang.Reset(t.patience); doomed && !killed && (n == fatal || provisional) {
			time.Sleep(delay)
			kill()
			killed = true
		}
	}
	err = cmd.Wait()
	switch {
	case !hang.Stop():
		return false, fmt.Errorf("%w\n%s", errHang, &log)
	case err != nil && killed && log.Len() == 0 || killed && cmd.ProcessState.ExitCode() < 0:
		if t.counts["kills in stateful trials"]++; provisional {
			t.counts["kills in stateful trials, around a provisional commit"]++
		}
		return false, nil
	case err != nil:
		return false, fmt.Errorf("the run ended: %w\n%s", err, &log)
	}
	return true, nil
}

func (t *stateTrial) check() error {
	db, err := t.order.open(context.Background())
	if err != nil {
		return err
	}
	defer db.Close()
	for table, want := range stateAnswer(t.input) {
		got, err := readStateRows(db, t.order.Name+table)
		if err != nil {
			return err
		}
		for _, rows := range []map[stateRow]int{want, got} {
			for row := range rows {
				if got[row] != want[row] {
					return fmt.Errorf("%w: %s has %+v %d times, want %d", errWrongRow, table, row, got[row], want[row])
				}
			}
		}
		t.counts[countStateRows] += int64(len(want))
	}
	if t.forget {
		_, err = db.SQL().Exec("DELETE FROM gale_keys; DELETE FROM gale_items")
	}
	return err
}

func readStateRows(db *sqldb.DB, table string) (map[stateRow]int, error) {
	rows, err := db.SQL().Query("SELECT k, a, b, c FROM " + table)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := map[stateRow]int{}
	for rows.Next() {
		var r stateRow
		if err := rows.Scan(&r.key, &r.a, &r.b, &r.c); err != nil {
			return nil, err
		}
		found[r]++
	}
	return found, rows.Err()
}
