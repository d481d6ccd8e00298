import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/** The jobs of examples/jobs, each with the DataStream API and in SQL. */
record Jobs(StreamExecutionEnvironment env, Request request) {
  private static final Duration MINUTE = Duration.ofMinutes(1);
  private static final TypeInformation<Tuple2<String, Long>> PAIR = Types.TUPLE(Types.STRING, Types.LONG);
  private static final TypeInformation<Tuple3<String, Long, Long>> TRIPLE = Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);

  void build() {
    switch (request.name) {
      case "pages" -> save("pages", "minute, page, clicks, bytes", pages(read("input", "page", "bytes")));
      case "sessions" -> save("sessions", "visitor, first_click, last_click, clicks", sessions(read("input", "visitor", null)));
      case "trending" -> save("trending", "window_start, place, page, clicks", trending(read("input", "page", null)));
      case "payments" -> payments(read("orders", "account", null), read("payments", null, "amount"));
      default -> throw new IllegalArgumentException("no job is named " + request.name);
    }
  }

  private DataStream<Line> read(String variable, String textField, String numberField) {
    var source = FileSource.forRecordStreamFormat(new JsonLines(textField, numberField), new Path(request.variables.get(variable))).build();
    return env.fromSource(source, WatermarkStrategy.<Line>forBoundedOutOfOrderness(MINUTE).withTimestampAssigner((line, t) -> line.time), variable)
        .setParallelism(1);
  }

  /** Stays in the source's task, so that only these fields are serialized. */
  private static <T> DataStream<T> narrow(DataStream<Line> lines, MapFunction<Line, T> fields, TypeInformation<T> type) {
    return lines.map(fields, type).setParallelism(1);
  }

  private static Sql table(Sql sql, String name, DataStream<Line> lines, String textField, String numberField) {
    return sql.table(name, lines, line -> GenericRowData.of(StringData.fromString(line.text), line.number, line.order), textField, numberField, "id");
  }

  private void save(String table, String columns, DataStream<Row> rows) {
    new SqliteSink(request.variables.get("db"), table, columns, false).take(rows);
  }

  private DataStream<Row> pages(DataStream<Line> clicks) {
    if (request.flag("sql")) {
      return table(new Sql(env), "clicks", clicks, "page", "amount").query("""
          SELECT window_start, page, COUNT(*), SUM(amount)
          FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY window_start, window_end, page""");
    }
    return narrow(clicks, click -> Tuple3.of(click.text, 1L, click.number), TRIPLE)
        .keyBy(click -> click.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(MINUTE))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2),
            (String page, TimeWindow window, Iterable<Tuple3<String, Long, Long>> totals, Collector<Row> out) ->
                totals.forEach(total -> out.collect(Row.of(Instant.ofEpochMilli(window.getStart()), page, total.f1, total.f2))),
            Types.ROW(Types.INSTANT, Types.STRING, Types.LONG, Types.LONG));
  }

  private DataStream<Row> sessions(DataStream<Line> clicks) {
    if (request.flag("sql")) {
      return table(new Sql(env), "clicks", clicks, "visitor", "unused").query("""
          SELECT visitor, MIN(ts), MAX(ts), COUNT(*) FROM clicks GROUP BY visitor, SESSION(ts, INTERVAL '30' MINUTE)""");
    }
    return Windows.sessions(narrow(clicks, click -> Tuple2.of(click.text, click.time), PAIR), Types.STRING, Duration.ofMinutes(30))
        .map(s -> Row.of(s.f0, Instant.ofEpochMilli(s.f1), Instant.ofEpochMilli(s.f2), s.f3), Types.ROW(Types.STRING, Types.INSTANT, Types.INSTANT, Types.LONG));
  }

  private DataStream<Row> trending(DataStream<Line> clicks) {
    if (request.flag("sql")) {
      return table(new Sql(env), "clicks", clicks, "page", "unused").query("""
          SELECT window_start, place, page, n FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n DESC, page) AS place FROM (
              SELECT window_start, window_end, page, COUNT(*) AS n
              FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '10' MINUTE) GROUP BY window_start, window_end, page))
          WHERE place <= 3""");
    }
    Duration size = Duration.ofMinutes(10);
    return Windows.sliding(narrow(clicks, click -> Tuple2.of(click.text, 1L), PAIR), Types.STRING, size, MINUTE)
        .windowAll(TumblingEventTimeWindows.of(MINUTE))
        .apply((TimeWindow last, Iterable<Tuple2<String, Long>> counts, Collector<Row> out) -> {
          List<Tuple2<String, Long>> ranked = new ArrayList<>();
          counts.forEach(ranked::add);
          ranked.sort(Comparator.<Tuple2<String, Long>>comparingLong(count -> -count.f1).thenComparing(count -> count.f0));
          for (int i = 0; i < Math.min(3, ranked.size()); i++) {
            out.collect(Row.of(Instant.ofEpochMilli(last.getEnd()).minus(size), i + 1L, ranked.get(i).f0, ranked.get(i).f1));
          }
        }, Types.ROW(Types.INSTANT, Types.LONG, Types.STRING, Types.LONG));
  }

  private void payments(DataStream<Line> orders, DataStream<Line> payments) {
    DataStream<Row> joined; // order, account, and the amount or null
    if (request.flag("sql")) {
      joined = table(table(new Sql(env), "orders", orders, "account", "unused"), "payments", payments, "unused", "amount").query("""
          SELECT o.id, o.account, p.amount
          FROM orders o LEFT JOIN payments p ON o.id = p.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '10' MINUTE""");
    } else {
      joined = narrow(orders, o -> Tuple2.of(o.order, o.text), Types.<Tuple2<Long, String>>TUPLE(Types.LONG, Types.STRING)).keyBy(o -> o.f0, Types.LONG)
          .connect(narrow(payments, p -> Tuple2.of(p.order, p.number), Types.<Tuple2<Long, Long>>TUPLE(Types.LONG, Types.LONG)).keyBy(p -> p.f0, Types.LONG))
          .process(new LeftJoin(), Types.ROW(Types.LONG, Types.STRING, Types.LONG));
    }
    save("unpaid", "\"order\"", joined.filter(row -> row.getField(2) == null));
    new SqliteSink(request.variables.get("db"), "balances", "account PRIMARY KEY, total", true).take(joined
        .filter(row -> row.getField(2) != null)
        .map(row -> Tuple2.of((String) row.getField(1), (Long) row.getField(2)), PAIR)
        .keyBy(paid -> paid.f0, Types.STRING)
        .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1))
        .map(total -> Row.of(total.f0, total.f1), Types.ROW(Types.STRING, Types.LONG)));
  }
}
