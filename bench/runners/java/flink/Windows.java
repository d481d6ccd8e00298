import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/** Counts in windows, for the jobs and for Nexmark. */
final class Windows {
  /** Sums (key, count) in slices first, so that a record costs one update and not one for each window. */
  static <K> DataStream<Tuple2<K, Long>> sliding(DataStream<Tuple2<K, Long>> ones, TypeInformation<K> key, Duration size, Duration slide) {
    return ones
        .keyBy(one -> one.f0, key).window(TumblingEventTimeWindows.of(slide)).reduce(Windows::sum)
        .keyBy(slice -> slice.f0, key).window(SlidingEventTimeWindows.of(size, slide)).reduce(Windows::sum);
  }

  private static <K> Tuple2<K, Long> sum(Tuple2<K, Long> a, Tuple2<K, Long> b) {
    return Tuple2.of(a.f0, a.f1 + b.f1);
  }

  /** Turns (key, time) into (key, first, last, count). */
  static <K> DataStream<Tuple4<K, Long, Long, Long>> sessions(DataStream<Tuple2<K, Long>> events, TypeInformation<K> key, Duration gap) {
    return events.keyBy(e -> e.f0, key).window(EventTimeSessionWindows.withGap(gap))
        .aggregate(new Session<K>(), Types.TUPLE(key, Types.LONG, Types.LONG, Types.LONG), Types.TUPLE(key, Types.LONG, Types.LONG, Types.LONG));
  }

  private static final class Session<K> implements AggregateFunction<Tuple2<K, Long>, Tuple4<K, Long, Long, Long>, Tuple4<K, Long, Long, Long>> {
    @Override
    public Tuple4<K, Long, Long, Long> createAccumulator() {
      return Tuple4.of(null, Long.MAX_VALUE, Long.MIN_VALUE, 0L);
    }

    @Override
    public Tuple4<K, Long, Long, Long> add(Tuple2<K, Long> e, Tuple4<K, Long, Long, Long> s) {
      s.setFields(e.f0, e.f1 < s.f1 ? e.f1 : s.f1, e.f1 > s.f2 ? e.f1 : s.f2, s.f3 + 1);
      return s;
    }

    @Override
    public Tuple4<K, Long, Long, Long> merge(Tuple4<K, Long, Long, Long> a, Tuple4<K, Long, Long, Long> b) {
      return Tuple4.of(a.f0, Math.min(a.f1, b.f1), Math.max(a.f2, b.f2), a.f3 + b.f3);
    }

    @Override
    public Tuple4<K, Long, Long, Long> getResult(Tuple4<K, Long, Long, Long> s) {
      return s;
    }
  }
}
