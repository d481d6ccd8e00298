import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.Map;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Nexmark's queries but q18, for Flink's SQL planner. Those that update their results are checked by what remains. */
final class NexmarkSql {
  private static final Map<String, String> QUERIES = Map.of(
      "q0", "SELECT auction, person, price, millis, CHAR_LENGTH(text) FROM bids",
      "q4", """
          SELECT began, category, AVG(best) FROM (
            SELECT a.expires / 10000 * 10000 AS began, a.category, MAX(b.price) AS best
            FROM auctions a JOIN bids b ON b.auction = a.auction AND b.millis BETWEEN a.millis AND a.expires
            GROUP BY a.auction, a.category, a.expires)
          GROUP BY began, category""",
      "q5", """
          WITH counts AS (
            SELECT window_start, window_end, auction, COUNT(*) AS n
            FROM HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY window_start, window_end, auction)
          SELECT c.window_end, c.auction, c.n
          FROM counts c JOIN (SELECT window_start, window_end, MAX(n) AS most FROM counts GROUP BY window_start, window_end) m
          ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.n = m.most""",
      "q8", """
          SELECT p.person, CHAR_LENGTH(p.text), p.window_start
          FROM (SELECT window_start, window_end, person, text
            FROM TUMBLE(TABLE people, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end, person, text) p
          JOIN (SELECT window_start, window_end, person
            FROM TUMBLE(TABLE auctions, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end, person) a
          ON p.person = a.person AND p.window_start = a.window_start AND p.window_end = a.window_end""",
      "q11", "SELECT person, COUNT(*), MIN(millis), MAX(millis) FROM bids GROUP BY person, SESSION(ts, INTERVAL '10' SECOND)");

  static void build(DataStream<Event> events, String query) {
    Sql sql = new Sql(events.getExecutionEnvironment());
    if (query.equals("q4")) {
      sql.withMiniBatches();
    }
    sql.table("events", events,
            e -> GenericRowData.of(StringData.fromString(e.text), e.kind, e.time, e.person, e.auction, e.price, e.category, e.expires),
            "text", "kind", "millis", "person", "auction", "price", "category", "expires")
        .view("people", "SELECT * FROM events WHERE kind = " + Event.PERSON)
        .view("auctions", "SELECT * FROM events WHERE kind = " + Event.AUCTION)
        .view("bids", "SELECT * FROM events WHERE kind = " + Event.BID)
        .query(QUERIES.get(query))
        .sinkTo(new DigestSink<Row>(NexmarkSql::change));
  }

  private static void change(Digest rows, Row row) {
    long[] fields = new long[row.getArity()];
    for (int i = 0; i < fields.length; i++) {
      Object field = row.getField(i);
      fields[i] = field instanceof LocalDateTime time ? time.toInstant(ZoneOffset.UTC).toEpochMilli() : ((Number) field).longValue();
    }
    rows.change(row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? 1 : -1, fields);
  }
}
