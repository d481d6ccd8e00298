package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/internal/cli"
	"github.com/gale/gale/job"
)

// runJob is "gale run".
func runJob(r race.Request) (race.Reply, error) {
	args := []string{"run", r.Job}
	for name, value := range r.Variables {
		args = append(args, "--set", name+"="+value)
	}
	meter := race.StartMeter()
	if code := cli.Main(args); code != 0 {
		return race.Reply{}, fmt.Errorf("gale run has exited with %d", code)
	}
	return meter.Reading(), nil
}

// endlessJob has a spout "clicks".
type endlessJob struct {
	meter  race.Meter
	cancel context.CancelFunc
	ended  chan error
}

func (e *endlessJob) start(r race.Request) (race.Reply, error) {
	var options []job.Option
	for name, value := range r.Variables {
		options = append(options, job.Set(name, value))
	}
	j, err := job.Load(r.Job, options...)
	if err != nil {
		return race.Reply{}, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	e.cancel, e.ended = cancel, make(chan error, 1)
	go func() { e.ended <- j.Run(ctx) }()
	for {
		e.meter = race.StartMeter() // before the first record, not after
		select {
		case err := <-e.ended:
			return race.Reply{}, errors.Join(errors.New("the job ended before its first record"), err)
		case <-time.After(2 * time.Millisecond):
		}
		if j.Topology().Stats().Component("clicks").Emitted > 0 {
			return e.meter.Reading(), nil
		}
	}
}

func (e *endlessJob) stop(race.Request) (race.Reply, error) {
	reply := e.meter.Reading()
	e.cancel()
	if err := <-e.ended; !errors.Is(err, context.Canceled) {
		return reply, err
	}
	return reply, nil
}
