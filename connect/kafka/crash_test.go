package kafka_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

// jobVariable makes the test binary run a job. It holds runJob's arguments, one a line.
const jobVariable = "GALE_KAFKA_TEST_JOB"

const buckets = 101

// runJob copies a topic to another, or sums it up in SQLite, until it is killed or its input closes.
func runJob(args []string) (exitCode int) {
	kind, connection, from, to := args[0], kafka.Connection{Brokers: args[1:2]}, args[2:3], args[3]
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = os.Stdin.Read(make([]byte, 1)) // returns when the test has gone
	}()
	t := gale.New("job", gale.Retry(gale.RetryPolicy{Attempts: 1})) // a failure that is no outage ends the run
	slowly := gale.Func(func(_ context.Context, n int, out *gale.Emitter[int]) error {
		if out.Emit(n); n%10 == 0 {
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	})
	if kind == "copy" {
		numbers := gale.AddSpout(t, "in", kafka.Spout(connection, from[0], from, number, kafka.SessionTimeout(3*time.Second)), gale.Parallelism(2))
		gale.AddBolt(t, "out", gale.AddBasicBolt(t, "slow", numbers.Shuffle(), slowly).Shuffle(), kafka.Sink(connection, to, asRecord))
	} else {
		db, err := sqlite.Open(ctx, to)
		if err != nil {
			fmt.Println(err)
			return 1
		}
		numbers := txn.AddSpout(t, "in", db, kafka.Source(connection, from, number), txn.BatchSize(300), gale.Parallelism(2))
		txn.AddCommitter(t, "out", gale.AddBasicBolt(t, "slow", numbers.Shuffle(), slowly).Shuffle(), sqldb.Upsert(db, "sums",
			sqldb.Int("bucket", func(n int) int64 { return int64(n % buckets) }).Key(),
			sqldb.Count[int]("records"), sqldb.Int("total", func(n int) int64 { return int64(n) }).Sum()))
	}
	fmt.Println("the run ended:", t.Run(ctx))
	return 1
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startProcess(t *testing.T, args ...string) *process {
	p := &process{exec.Command(os.Args[0]), make(chan struct{})}
	p.cmd.Env = append(os.Environ(), jobVariable+"="+strings.Join(args, "\n"))
	p.cmd.Stdout, p.cmd.Stderr = t.Output(), t.Output()
	_, err := p.cmd.StdinPipe()
	must(t, err)
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // it only ends by being killed, or by a fault that until reports
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	kafkatest.Until(t, what, func() bool {
		select {
		case <-p.exited:
			t.Fatalf("the process ended before %s", what)
		default:
		}
		return condition()
	})
}

func testKills(t *testing.T, broker *testservice.Kafka) {
	const partitions, perRound, rounds = 4, 6000, 4
	c := kafkatest.At(t, broker.OpenAddr)
	in, copies, path := c.Topic(partitions), c.Topic(2), filepath.Join(t.TempDir(), "sums.db")
	db, err := sqlite.Open(t.Context(), path)
	must(t, err)
	defer db.Close()
	copied := func() int { return int(c.Ends(copies)[0] + c.Ends(copies)[1]) }
	summed := func() (n int) {
		_ = db.SQL().QueryRow("SELECT sum(records) FROM sums").Scan(&n) // 0 until there is a table
		return n
	}

	// A job in this process shows the outage in its stats.
	witness := batchJob(t, c, txn.NewMemoryStore(), in).start()
	for round := range rounds {
		c.Produce(kafkatest.Numbers(in, partitions, round*perRound, (round+1)*perRound)...)
		wasCopied, wasSummed := copied(), summed()
		copier, summer := startProcess(t, "copy", broker.OpenAddr, in, copies), startProcess(t, "sum", broker.OpenAddr, in, path)
		summer.until(t, "more is summed", func() bool { return summed() > wasSummed+500 })
		if round < rounds-1 {
			summer.kill()
		}
		copier.until(t, "more is copied", func() bool { return copied() > wasCopied+4000 })
		if round < rounds-1 {
			copier.kill()
			continue
		}
		c.Produce(kafkatest.Numbers(in, partitions, rounds*perRound, (rounds+1)*perRound)...)
		broker.Crash()
		witness.until("the outage shows", witness.inOutage)
		must(t, broker.Start())
		c.Produce(kafkatest.Numbers(in, partitions, (rounds+1)*perRound, (rounds+2)*perRound)...)
		copier.until(t, "all is copied", func() bool { return c.CaughtUp(in, in) })
		summer.until(t, "all is summed", func() bool { return summed() >= (rounds+2)*perRound })
	}

	all := span(0, (rounds+2)*perRound)
	witness.untilCount(len(all))
	witness.until("the outage is over", func() bool { return !witness.inOutage() })
	witness.want(all)
	if got := slices.Compact(numbersIn(c, copies)); !slices.Equal(got, all) {
		t.Errorf("%d distinct records were copied, want %d", len(got), len(all))
	}
	got, want := map[int][2]int{}, map[int][2]int{}
	for _, n := range all {
		want[n%buckets] = [2]int{want[n%buckets][0] + 1, want[n%buckets][1] + n}
	}
	rows, err := db.SQL().Query("SELECT bucket, records, total FROM sums")
	must(t, err)
	for rows.Next() {
		var bucket, records, total int
		must(t, rows.Scan(&bucket, &records, &total))
		got[bucket] = [2]int{records, total}
	}
	if must(t, rows.Err()); !maps.Equal(got, want) {
		t.Errorf("the sums are %v, want %v", got, want)
	}
}
