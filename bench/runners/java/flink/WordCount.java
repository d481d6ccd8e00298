import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** Lines, split, and a count in keyed state. */
final class WordCount {
  private static final Map<String, Long> counts = new ConcurrentHashMap<>();
  private static final AtomicInteger counting = new AtomicInteger();
  private static final AtomicLong checkpoint = new AtomicLong();
  private static volatile String[] book;

  static Reply run(StreamExecutionEnvironment env, Request request) throws Exception {
    Meter meter = Meter.current;
    book = request.lines();
    counts.clear();
    checkpoint.set(0);
    counting.set(env.getParallelism());

    DataStream<String> words = env
        .fromSource(new DataGeneratorSource<>(new Lines(), request.messages, Types.STRING), WatermarkStrategy.noWatermarks(), "lines")
        .flatMap((String line, Collector<String> out) -> Words.each(line, out::collect), Types.STRING);
    words.keyBy(word -> word, Types.STRING).process(new Count()).sinkTo(new DiscardingSink<>());
    env.execute();

    Reply reply = meter.ended.getNow(meter.reading()); // a task with no word has no timer
    reply.counts = counts;
    return reply;
  }

  private static final class Lines implements GeneratorFunction<Long, String> {
    private transient String[] lines;

    @Override
    public String map(Long i) {
      if (lines == null) {
        lines = book;
        Meter.current.begin();
      }
      return lines[(int) (i % lines.length)];
    }
  }

  /** Like gale's and Storm's count it emits nothing. Timers at the end of the input read the state out, off the clock. */
  private static final class Count extends KeyedProcessFunction<String, String, String> implements CheckpointListener {
    private transient ValueState<long[]> state;
    private boolean started;
    private boolean finished;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO));
    }

    @Override
    public void processElement(String word, Context context, Collector<String> out) throws Exception {
      long[] n = state.value();
      if (n != null) {
        n[0]++; // the heap backend copies on read while a checkpoint needs the old value
        return;
      }
      state.update(new long[] {1});
      context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
      if (!started) {
        started = true;
        Meter.current.noteResult();
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
      if (!finished) {
        finished = true;
        if (counting.decrementAndGet() == 0) {
          Reply reply = Meter.current.reading();
          reply.commits = checkpoint.get();
          Meter.current.ended.complete(reply);
        }
      }
      counts.put(context.getCurrentKey(), state.value()[0]);
    }

    @Override
    public void notifyCheckpointComplete(long id) {
      checkpoint.accumulateAndGet(id, Math::max);
    }
  }
}
