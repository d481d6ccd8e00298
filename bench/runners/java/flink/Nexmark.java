import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple6;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark's queries with the DataStream API, as package nexmark has them. Only the fields in use cross the network. */
final class Nexmark {
  private static final Duration SPAN = Duration.ofSeconds(10);
  private static final Duration SLIDE = Duration.ofSeconds(2);
  private static final TypeInformation<long[]> LONGS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;
  private static final TypeInformation<Tuple2<Long, Long>> PAIR = Types.TUPLE(Types.LONG, Types.LONG);
  /** Auction, bidder, price, time, text and number. */
  private static final TypeInformation<Tuple6<Long, Long, Long, Long, String, Long>> BID =
      Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG, Types.STRING, Types.LONG);

  static void build(StreamExecutionEnvironment env, Request request) {
    DataStream<Event> events = Main.generate(env, request.messages, Event::at, TypeInformation.of(Event.class),
        WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofSeconds(4)).withTimestampAssigner((e, t) -> e.time));
    if (request.flag("sql")) {
      NexmarkSql.build(events, request.name);
      return;
    }
    DataStream<long[]> results = switch (request.name) {
      case "q0" -> bids(events).map(b -> new long[] {b.auction, b.person, b.price, b.time, b.text.length()}, LONGS);
      case "q4" -> averagePrices(events);
      case "q5" -> hotItems(bids(events));
      case "q8" -> newSellers(events);
      case "q11" -> Windows.sessions(bids(events).map(b -> Tuple2.of(b.person, b.time), PAIR), Types.LONG, SPAN)
          .map(s -> new long[] {s.f0, s.f3, s.f1, s.f2}, LONGS);
      case "q18" -> bids(events).map(b -> Tuple6.of(b.auction, b.person, b.price, b.time, b.text, b.number), BID)
          .keyBy(b -> Digest.mix(b.f0 << 32 | b.f1), Types.LONG) // mixed, since Long.hashCode would give many pairs one hash
          .process(new LastBid(), LONGS);
      default -> throw new IllegalArgumentException("no query is named " + request.name);
    };
    results.sinkTo(new DigestSink<long[]>(Digest::add));
  }

  private static DataStream<Event> bids(DataStream<Event> events) {
    return events.filter(e -> e.kind == Event.BID);
  }

  private static DataStream<long[]> averagePrices(DataStream<Event> events) {
    return events.filter(e -> e.kind != Event.PERSON)
        .map(e -> e.kind == Event.BID ? new long[] {e.auction, e.price} : new long[] {e.auction, e.category, e.expires}, LONGS)
        .keyBy(offer -> offer[0], Types.LONG)
        .process(new WinningBid(), LONGS)
        .keyBy(won -> won[0], Types.LONG)
        .window(TumblingEventTimeWindows.of(SPAN))
        .reduce((a, b) -> new long[] {a[0], a[1] + b[1], a[2] + b[2]},
            (Long category, TimeWindow window, Iterable<long[]> sums, Collector<long[]> out) ->
                sums.forEach(sum -> out.collect(new long[] {window.getStart(), category, sum[1] / sum[2]})),
            LONGS);
  }

  /** Takes (auction, price) and (auction, category, expires), and emits (category, best price, 1). */
  private static final class WinningBid extends KeyedProcessFunction<Long, long[], long[]> {
    private transient ValueState<long[]> sale; // from, until, category, best
    private transient ValueState<List<long[]>> early; // time, price

    @Override
    public void open(OpenContext context) {
      sale = getRuntimeContext().getState(new ValueStateDescriptor<>("sale", LONGS));
      early = getRuntimeContext().getState(new ValueStateDescriptor<>("early", Types.LIST(LONGS)));
    }

    private static void take(long[] sale, long time, long price) {
      if (sale[0] <= time && time <= sale[1]) {
        sale[3] = Math.max(sale[3], price);
      }
    }

    @Override
    public void processElement(long[] offer, Context context, Collector<long[]> out) throws Exception {
      long[] known = sale.value();
      if (known != null) {
        take(known, context.timestamp(), offer[1]);
        return;
      }
      List<long[]> bids = early.value();
      if (offer.length == 3) {
        sale.update(known = new long[] {context.timestamp(), offer[2], offer[1], 0});
        context.timerService().registerEventTimeTimer(offer[2]);
        if (bids != null) {
          for (long[] bid : bids) {
            take(known, bid[0], bid[1]);
          }
          early.clear();
        }
        return;
      }
      if (bids == null) {
        early.update(bids = new ArrayList<>());
        context.timerService().registerEventTimeTimer(context.timestamp());
      }
      bids.add(new long[] {context.timestamp(), offer[1]});
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<long[]> out) throws Exception {
      long[] known = sale.value();
      List<long[]> bids = early.value();
      if (known != null && time == known[1]) {
        if (known[3] > 0) {
          out.collect(new long[] {known[2], known[3], 1});
        }
        sale.clear();
      } else if (bids != null) {
        bids.removeIf(bid -> bid[0] <= time);
        if (bids.isEmpty()) {
          early.clear();
        } else {
          context.timerService().registerEventTimeTimer(bids.get(0)[0]);
        }
      }
    }
  }

  private static DataStream<long[]> hotItems(DataStream<Event> bids) {
    return Windows.sliding(bids.map(b -> Tuple2.of(b.auction, 1L), PAIR), Types.LONG, SPAN, SLIDE)
        .windowAll(TumblingEventTimeWindows.of(SLIDE))
        .apply((TimeWindow last, Iterable<Tuple2<Long, Long>> counts, Collector<long[]> out) -> {
          long most = 0;
          for (var count : counts) {
            most = Math.max(most, count.f1);
          }
          for (var count : counts) {
            if (count.f1 == most) {
              out.collect(new long[] {last.getEnd(), count.f0, most});
            }
          }
        }, LONGS);
  }

  private static DataStream<long[]> newSellers(DataStream<Event> events) {
    return events.filter(e -> e.kind != Event.BID)
        .map(e -> Tuple3.of(e.person, e.kind == Event.PERSON ? e.text : "", e.kind == Event.AUCTION),
            Types.<Tuple3<Long, String, Boolean>>TUPLE(Types.LONG, Types.STRING, Types.BOOLEAN))
        .keyBy(fact -> fact.f0, Types.LONG)
        .window(TumblingEventTimeWindows.of(SPAN))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1.isEmpty() ? b.f1 : a.f1, a.f2 || b.f2),
            (Long person, TimeWindow window, Iterable<Tuple3<Long, String, Boolean>> facts, Collector<long[]> out) -> {
              var all = facts.iterator().next();
              if (!all.f1.isEmpty() && all.f2) {
                out.collect(new long[] {person, all.f1.length(), window.getStart()});
              }
            }, LONGS);
  }

  private static final class LastBid extends KeyedProcessFunction<Long, Tuple6<Long, Long, Long, Long, String, Long>, long[]> {
    private transient ValueState<Tuple6<Long, Long, Long, Long, String, Long>> last;

    @Override
    public void open(OpenContext context) {
      last = getRuntimeContext().getState(new ValueStateDescriptor<>("last", BID));
    }

    @Override
    public void processElement(Tuple6<Long, Long, Long, Long, String, Long> bid, Context context, Collector<long[]> out) throws Exception {
      var before = last.value();
      if (before == null) {
        context.timerService().registerEventTimeTimer(bid.f3 + SPAN.toMillis());
      }
      if (before == null || bid.f3 > before.f3 || bid.f3.equals(before.f3) && bid.f5 > before.f5) {
        last.update(bid.copy());
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<long[]> out) throws Exception {
      var bid = last.value();
      out.collect(new long[] {bid.f0, bid.f1, bid.f2, bid.f3, bid.f4.length()});
      last.clear();
    }
  }
}
