package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// life is the parent's watch over one worker.
type life struct {
	*trial
	script  script
	process *process

	started, progressed time.Time
	last                report
	samples             []sample
	flowed              int
	full, wasFull       bool
	told                bool // to end
	crashed             bool
}

func (l *life) run() (err error) {
	s := l.script
	o := order{
		Seed: l.seed, Batches: l.batches, Complete: l.endure > 0, Life: l.lives, Input: l.input.dir, Disk: l.disk.dir,
		Follow: s.follow, MayCrash: s.ending == byKill, Defect: l.defect,
	}
	if s.samples > 0 {
		o.SampleEvery = s.lasts / time.Duration(3*s.samples)
	}
	fmt.Fprintf(l.log, "--- life %d: %+v\n", l.lives, s)
	if l.process, err = startWorker(o, l.log); err != nil {
		return err
	}
	defer func() {
		if l.process.end(); l.full {
			err = errors.Join(err, l.disk.free(l.process))
		}
	}()
	l.started, l.progressed = time.Now(), time.Now()
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for err == nil {
		select {
		case r, open := <-l.process.reports:
			if !open {
				return l.judge()
			}
			l.note(r)
		case <-ticker.C:
			age := time.Since(l.started)
			err = errors.Join(l.feed(age), l.squeeze(age), l.watch(age))
		}
	}
	return err
}

func (l *life) note(r report) {
	if r.Progress > l.last.Progress {
		l.progressed = time.Now()
	}
	if r.Sample != nil && r.Began {
		l.samples = append(l.samples, *r.Sample)
	}
	l.last, l.crashed = r, l.crashed || r.Crashing
}

func (l *life) feed(age time.Duration) error {
	due := int(min(age, l.script.lasts).Seconds()*float64(l.script.flow)) - l.flowed
	if due == 0 {
		return nil
	}
	l.flowed += due
	return l.input.add(due)
}

func (l *life) squeeze(age time.Duration) error {
	switch spells := l.script.spells; {
	case len(spells) == 0:
	case l.full && age >= spells[0].until:
		l.full, l.script.spells = false, spells[1:]
		return l.disk.free(l.process)
	case !l.full && age >= spells[0].from:
		l.full, l.wasFull = true, true
		l.counts[countSpells]++
		return l.disk.fill(l.process, spells[0].shortage)
	}
	return nil
}

// watch ends the life when its time has come, or when it hangs.
func (l *life) watch(age time.Duration) error {
	if s := l.script; !l.told && s.ending != byItself && age >= s.lasts && len(l.samples) >= s.samples {
		if l.told, l.progressed = true, time.Now(); s.ending == byKill {
			l.process.kill()
		} else {
			l.process.tell(command{Stop: true})
		}
	}
	if time.Since(l.progressed) < l.patience {
		return nil
	}
	l.process.tell(command{Dump: true})
	defer time.AfterFunc(5*time.Second, l.process.kill).Stop()
	for range l.process.reports {
	}
	return fmt.Errorf("%w: no progress for %v; the log ends with the stacks", errHang, l.patience)
}

// judge says whether the worker was right to exit as it did.
func (l *life) judge() (err error) {
	l.counts.add(l.last.Counts)
	switch {
	case l.crashed:
		return nil
	case !l.last.Ended && l.told && l.script.ending == byKill && !l.panicked():
		l.counts[string(byKill)]++
		return nil
	case !l.last.Ended || l.process.exit != nil && l.script.ending != byKill:
		return fmt.Errorf("%w: the worker died: %s", errEnded, l.process.cmd.ProcessState)
	}
	for _, text := range l.last.Errors {
		// Only a start, and the last save at the end, may give up on a full disk.
		if !l.wasFull || !noRoom.MatchString(text) || l.last.Began && !strings.Contains(text, ": Close: ") {
			return fmt.Errorf("%w: %s", errEnded, text)
		}
	}
	switch {
	case len(l.last.Errors) > 0:
		l.counts[countRefusals]++
	case l.told:
		l.counts[string(byStop)]++
	case l.script.follow:
		return fmt.Errorf("%w: it returned nil while following", errEnded)
	default:
		l.counts[string(byItself)]++
	}
	if l.script.samples > 0 {
		if len(l.samples) < l.script.samples {
			return fmt.Errorf("%w: %q", errEnded, l.last.Errors)
		}
		l.memory, err = checkFlat(l.samples, l.script.lasts)
	}
	if err == nil && l.last.Strays > 0 {
		err = fmt.Errorf("%w: %d outlived Run; the log ends with the stacks", errGoroutines, l.last.Strays)
	}
	return err
}

// panicked tells a Go program's own death from a kill that came at the same time.
func (l *life) panicked() bool { return l.process.cmd.ProcessState.ExitCode() == 2 }
