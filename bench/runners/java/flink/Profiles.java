import java.nio.ByteBuffer;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The job with large state; see package work. */
final class Profiles extends KeyedProcessFunction<Long, Long, Long> {
  private static final int BYTES = 768;

  private transient ValueState<byte[]> state;

  static void build(StreamExecutionEnvironment env, Request request) {
    long keys = request.keys;
    Main.generate(env, request.messages, i -> Digest.mix(i < keys ? i : (Digest.mix(i) >>> 1) % keys) >>> 1, Types.LONG, WatermarkStrategy.noWatermarks())
        .keyBy(key -> key, Types.LONG)
        .process(new Profiles())
        .sinkTo(new DigestSink<Long>((rows, result) -> rows.add(result)));
  }

  @Override
  public void open(OpenContext context) {
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("profile", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
  }

  @Override
  public void processElement(Long key, Context context, Collector<Long> out) throws Exception {
    byte[] stored = state.value();
    ByteBuffer profile = ByteBuffer.wrap(stored == null ? new byte[BYTES] : stored);
    for (int at = 8; stored == null && at < BYTES; at += 8) {
      profile.putLong(at, Digest.mix(key + at));
    }
    long count = profile.getLong(0) + 1;
    state.update(profile.putLong(0, count).array());
    out.collect(count + profile.getLong(BYTES - 8));
  }
}
