package gale_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

type wrongTick struct{ manualFunc }

func (wrongTick) Tick() {}

type closedByPointer struct{ manualFunc }

func (*closedByPointer) Close() error { return nil }

func TestAllWiringMistakesAreReportedTogether(t *testing.T) {
	top := gale.New("", gale.DrainTimeout(-1))
	in := gale.AddSpout(top, "in", func(gale.Task) (*feed, error) { t.Error("a task was prepared"); return nil, errBoom })
	named := func(component, stream string) gale.Input[int] {
		return gale.StreamNamed[int](top, component, stream).Shuffle()
	}
	add := func(name string, in gale.Input[int], options ...gale.BoltOption) {
		gale.AddBasicBolt(top, name, in, discard, options...)
	}
	new(feed).addTo(top, "limits", gale.MaxPending(-1), gale.MessageTimeout(-time.Second), gale.Retry(gale.RetryPolicy{Backoff: -1}))
	add("in", in.Shuffle())
	add("", in.Shuffle())
	add("__system", in.Shuffle())
	add("none", in.Shuffle(), gale.Parallelism(0), gale.TickEvery(-1), nil)
	add("orphan", gale.Input[int]{})
	add("foreign", new(feed).addTo(gale.New("other"), "in").Shuffle())
	add("typo", named("ni", "default"))
	add("undeclared", named("in", "side"))
	add("mistyped", gale.Convert(gale.StreamNamed[string](top, "in", "default").Shuffle(), func(string) int { return 0 }))
	add("twice", gale.Merge(in.Shuffle(), in.Global()))
	add("keyless", in.ByKey(nil))
	add("unconverted", gale.Convert[int, int](in.Shuffle(), nil))
	add("egg", named("hen", "default"))
	add("hen", named("egg", "default"))
	both := gale.Side[int]("both").Of(in)
	gale.Side[string]("both").Of(in)
	gale.Side[int]("lost").Of(gale.StreamNamed[int](top, "nobody", "default"))
	add("shuffled", both.Shuffle())
	add("direct", both.Direct())
	gale.AddBasicBolt(top, "unprepared", in.Shuffle(), gale.Func[int, int](nil))
	gale.AddBolt(top, "tick", in.Shuffle(), just(wrongTick{}))
	gale.AddBolt(top, "close", in.Shuffle(), just(closedByPointer{}))

	want := []string{
		`topology "": the name is empty`,
		`topology "": drain timeout is -1ns, want 0 or more`,
		`spout "limits": max pending is -1`,
		`spout "limits": message timeout is -1s`,
		`spout "limits": retry backoff is -1ns`,
		`bolt "in": another component has this name`,
		`bolt "": the name is empty`,
		`bolt "__system": the name starts with "__"`,
		`bolt "none": parallelism is 0, want 1 to 1024`,
		`bolt "none": tick interval is -1ns`,
		`bolt "none": an option is nil`,
		`bolt "orphan": it has no input`,
		`bolt "foreign": an input is not a stream of this topology`,
		`bolt "typo": input "ni" is no component; the components are`,
		`bolt "undeclared": stream "side" of "in" is not declared`,
		`bolt "mistyped": stream "default" of "in" carries int, not string`,
		`bolt "twice": it subscribes to stream "default" of "in" twice`,
		`bolt "keyless": the key function`,
		`bolt "unconverted": the conversion function`,
		`bolt "egg": it is on a cycle through "egg", "hen"`,
		`spout "in": stream "both" is declared both as int and as string`,
		`stream "lost": it is declared on "nobody"`,
		`bolt "direct": it and bolt "shuffled" subscribe to stream "both"`,
		`bolt "unprepared": prepare is nil`,
		`bolt "tick": gale_test.wrongTick has a method Tick but is no`,
		`bolt "close": method Close needs a *gale_test.closedByPointer`,
	}
	err := tryRun(t, top)
	wantMention(t, err, want...)
	wantEqual(t, "mistakes", strings.Count(fmt.Sprint(err), "\n")+1, len(want))
	_, planErr := top.Plan()
	wantEqual(t, "Plan's error", fmt.Sprint(planErr), fmt.Sprint(err))
	wantMention(t, tryRun(t, gale.New("empty")), "there is no spout")
}

func TestMistakesThatShowOnlyAtAnEmitEndTheRun(t *testing.T) {
	type stream = gale.Stream[int]
	astray := func(s stream) gale.Input[int] {
		return s.Custom(func(gale.Task, []int) func(int) []int { return func(int) []int { return []int{99} } })
	}
	// The bolt "out" has task 3.
	for want, c := range map[string]struct {
		group  func(stream) gale.Input[int]
		basic  func(*emitter)
		manual func(*output)
	}{
		`stream "x" is not declared`: {stream.Shuffle,
			func(out *emitter) { gale.Side[int]("x").Emitter(out).Emit(1) },
			func(out *output) { _ = gale.Side[int]("x").Output(out).To(3).Emit(1) }},
		"carries int, not string": {stream.Shuffle,
			func(out *emitter) { gale.Side[string]("default").Emitter(out).Emit("") },
			func(out *output) { _ = gale.Side[string]("default").Output(out).Emit("") }},
		"name the task with To": {stream.Direct, func(out *emitter) { out.Emit(1) }, func(out *output) { _ = out.Emit(1) }},
		"subscribe with Direct": {stream.Shuffle, func(out *emitter) { out.To(3).Emit(1) }, func(out *output) { _ = out.To(3).Emit(1) }},
		"chose task 99":         {astray, func(out *emitter) { out.Emit(1) }, func(out *output) { _ = out.Emit(1) }},
	} {
		for _, kind := range []string{"basic", "manual", "async"} {
			bubble(t, kind+" "+want, func(t *testing.T) {
				top, f := gale.New("t"), &feed{n: 1}
				in := f.addTo(top, "in").Shuffle()
				emit := func(_ tuple, out *output) error { c.manual(out); return nil }
				var b stream
				switch kind {
				case "basic":
					b = gale.AddBasicBolt(top, "b", in, basic(func(_ int, out *emitter) error { c.basic(out); return nil }))
				case "manual":
					b = gale.AddBolt(top, "b", in, manual(emit))
				case "async":
					b = gale.AddBolt(top, "b", in, async(1, emit))
				}
				gale.AddBasicBolt(top, "out", c.group(b), discard)
				wantMention(t, tryRun(t, top), `bolt "b"`, want)
				f.want(t, nil, []int{0})
			})
		}
	}
}

func TestTickEveryNeedsATickMethod(t *testing.T) {
	top := gale.New("t")
	gale.AddBasicBolt(top, "b", new(feed).addTo(top, "in").Shuffle(), discard, gale.TickEvery(time.Second))
	wantMention(t, tryRun(t, top), `bolt "b"`, "no Tick method")
}

type row = []any

// router sends each row on the stream that the row names, and then directly to the task that the row names.
type router struct {
	plan    gale.Plan
	targets *list[string]
}

func (r router) Execute(_ context.Context, in gale.Tuple[row], out *gale.Output[row]) error {
	defer out.Ack(in.Anchor)
	tasks, err := gale.Side[row](in.Value[0].(string)).Output(out).EmitTargets(in.Value, in.Anchor)
	if err != nil {
		return err
	}
	for _, id := range tasks {
		r.targets.add(fmt.Sprint(in.Value, id))
	}
	audit, _ := r.plan.Component("audit")
	direct := audit.Tasks[in.Value[2].(int)%len(audit.Tasks)]
	r.targets.add(fmt.Sprint(in.Value, direct))
	return gale.Side[row]("copies").Output(out).To(direct).Emit(in.Value, in.Anchor)
}

func TestTopologyFromRunTimeData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sinks := []struct {
			name, stream, grouping string
			fields                 []int
			tasks                  int
		}{
			{"totals", "sale", "fields", []int{1, 2}, 3},
			{"mirror", "sale", "all", nil, 2},
			{"refunds", "refund", "shuffle", nil, 2},
			{"audit", "copies", "direct", nil, 2},
		}
		var rows []row
		for i := range 40 {
			rows = append(rows, row{[]string{"sale", "refund"}[i%2], fmt.Sprint("shop", i%3), i % 5})
		}
		top, targets, arrivals := gale.New("job"), new(list[string]), new(list[string])
		keyOf := func(r row, fields []int) (key gale.Key) {
			for _, field := range fields {
				key = key.AndString(fmt.Sprint(r[field]))
			}
			return key
		}
		for _, sink := range sinks { // before their source exists
			from := gale.Side[row](sink.stream).Of(gale.StreamNamed[row](top, "router", gale.DefaultStream))
			in := map[string]gale.Input[row]{
				"fields": from.ByKey(func(r row) gale.Key { return keyOf(r, sink.fields) }),
				"all":    from.All(), "shuffle": from.Shuffle(), "direct": from.Direct(),
			}[sink.grouping]
			gale.AddBasicBolt(top, sink.name, in, func(task gale.Task) (gale.BasicBolt[row, row], error) {
				return gale.Func(func(_ context.Context, r row, out *gale.Emitter[row]) error {
					wantEqual(t, "source", out.Source(), gale.Source{Component: "router", Stream: sink.stream, Task: 7})
					if sink.fields != nil {
						wantEqual(t, "owner", task.Index, keyOf(r, sink.fields).Owner(task.Count))
					}
					arrivals.add(fmt.Sprint(r, task.ID))
					return nil
				})(task)
			}, gale.Parallelism(sink.tasks))
		}
		gale.AddBolt(top, "router", gale.StreamNamed[row](top, "rows", gale.DefaultStream).Global(), func(task gale.Task) (router, error) {
			return router{task.Plan(), targets}, nil
		})
		gale.AddSpout(top, "rows", gale.FromSeq(slices.Values(rows)))

		plan, err := top.Plan()
		wantEqual(t, "Plan's error", err, nil)
		var components []string
		for _, c := range plan.Components {
			components = append(components, fmt.Sprint(c.Name, " ", c.Kind, c.Tasks, len(c.Streams)))
		}
		wantSlice(t, "components", components, []string{
			"rows spout[8] 1", "router bolt[7] 4", "totals basic bolt[9 10 11] 1", "mirror basic bolt[3 4] 1", "refunds basic bolt[5 6] 1", "audit basic bolt[1 2] 1",
		})
		wantEqual(t, "edges", fmt.Sprint(plan.Edges),
			"[{rows default router global} {router sale totals key} {router sale mirror all} {router refund refunds shuffle} {router copies audit direct}]")

		run(t, top)
		wantEqual(t, "arrivals", arrivals.len(), 20*3+20+40)
		wantSlice(t, "reported targets", slices.Sorted(slices.Values(targets.all())), slices.Sorted(slices.Values(arrivals.all())))
		wantEqual(t, "acked", top.Stats().Component("rows").Acked, 40)
	})
}

type tickingSpout struct{ *reader }

func (tickingSpout) Tick(context.Context, *spoutOut) error { return nil }

func TestTickOnASpoutIsAMistake(t *testing.T) {
	plain, blocking := gale.New("t"), gale.New("t")
	gale.AddSpout(plain, "in", just(tickingSpout{new(reader)}))
	gale.AddSpout(blocking, "in", gale.Blocking(just(tickingSpout{new(reader)})))
	for _, top := range []*gale.Topology{plain, blocking} {
		wantMention(t, tryRun(t, top), `spout "in"`, "Tick, which is never called on a spout")
	}
}
