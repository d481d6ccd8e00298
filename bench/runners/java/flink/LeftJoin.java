import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/** Matches orders with their payments of the next ten minutes. The DataStream API's interval join has no left form. */
final class LeftJoin extends KeyedCoProcessFunction<Long, Tuple2<Long, String>, Tuple2<Long, Long>, Row> {
  private static final long WITHIN = 600_000;

  /** Each is (time, account, matches) for an order, and (time, "", amount) for a payment. */
  private transient ValueState<List<Tuple3<Long, String, Long>>> open;

  @Override
  public void open(OpenContext context) {
    open = getRuntimeContext().getState(new ValueStateDescriptor<>("open", Types.LIST(Types.TUPLE(Types.LONG, Types.STRING, Types.LONG))));
  }

  @Override
  public void processElement1(Tuple2<Long, String> order, Context context, Collector<Row> out) throws Exception {
    add(Tuple3.of(context.timestamp(), order.f1, 0L), context, out);
  }

  @Override
  public void processElement2(Tuple2<Long, Long> payment, Context context, Collector<Row> out) throws Exception {
    add(Tuple3.of(context.timestamp(), "", payment.f1), context, out);
  }

  private static boolean isOrder(Tuple3<Long, String, Long> record) {
    return !record.f1.isEmpty();
  }

  private static long lastMatch(Tuple3<Long, String, Long> record) {
    return isOrder(record) ? record.f0 + WITHIN : record.f0;
  }

  private void add(Tuple3<Long, String, Long> record, Context context, Collector<Row> out) throws Exception {
    var records = open.value();
    if (records == null) {
      open.update(records = new ArrayList<>(2));
      context.timerService().registerEventTimeTimer(lastMatch(record));
    }
    for (var other : records) {
      var order = isOrder(record) ? record : other;
      var payment = isOrder(record) ? other : record;
      if (isOrder(record) != isOrder(other) && order.f0 <= payment.f0 && payment.f0 <= lastMatch(order)) {
        order.f2++;
        out.collect(Row.of(context.getCurrentKey(), order.f1, payment.f2));
      }
    }
    records.add(record); // the heap backend copies on read while a checkpoint needs the old value
  }

  /** A key has one timer, which is set again while records remain. */
  @Override
  public void onTimer(long time, OnTimerContext context, Collector<Row> out) throws Exception {
    var records = open.value();
    long watermark = context.timerService().currentWatermark();
    for (var record : records) {
      if (isOrder(record) && record.f2 == 0 && lastMatch(record) <= watermark) {
        out.collect(Row.of(context.getCurrentKey(), record.f1, null));
      }
    }
    records.removeIf(record -> lastMatch(record) <= watermark);
    if (records.isEmpty()) {
      open.clear();
    } else {
      context.timerService().registerEventTimeTimer(lastMatch(records.get(0)));
    }
  }
}
