package main

import (
	"bufio"
	"context"
	"os"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/file"
)

func tallyWithSpout(r race.Request) (race.Reply, error) {
	tally := new(struct { // on a cache line of its own
		_ [128]byte
		work.Digest
		_ [128]byte
	})
	t := gale.New("lines")
	lines := gale.AddSpout(t, "lines", file.Spout([]string{r.Book}, file.Lines(), file.KeepBlankLines()))
	gale.AddBasicBolt(t, "tally", lines.Shuffle(), gale.Func(func(_ context.Context, line file.Record[string], _ *gale.Emitter[gale.None]) error {
		tally.Merge(work.Digest{Rows: 1, Sum: int64(len(line.Value))})
		return nil
	}))
	meter := race.StartMeter()
	err := work.RunWatched(context.Background(), t)
	reply := meter.Reading()
	reply.Digest = tally.Digest
	return reply, err
}

func tallyWithScanner(r race.Request) (race.Reply, error) {
	meter := race.StartMeter()
	f, err := os.Open(r.Book)
	if err != nil {
		return race.Reply{}, err
	}
	defer f.Close()
	var tally work.Digest
	scanner := bufio.NewScanner(f)
	for scanner.Buffer(make([]byte, 64<<10), 16<<20); scanner.Scan(); {
		tally.Merge(work.Digest{Rows: 1, Sum: int64(len(scanner.Bytes()))})
	}
	reply := meter.Reading()
	reply.Digest = tally
	return reply, scanner.Err()
}
