import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.types.Row;

/**
 * Writes rows in one synced transaction at each checkpoint. As in Flink's JDBC sink, that is at
 * least once, and of the rows of a keyed table only the last for each key is written.
 */
record SqliteSink(String file, String table, String columns, boolean keyed) implements Sink<Row> {
  void take(DataStream<Row> rows) {
    rows.sinkTo(this).setParallelism(1);
  }

  @Override
  public SinkWriter<Row> createWriter(WriterInitContext context) throws IOException {
    try {
      Class.forName("org.sqlite.JDBC");
      synchronized (SqliteSink.class) { // two sinks cannot make one file at once
        Connection db = DriverManager.getConnection("jdbc:sqlite:" + file + "?journal_mode=WAL&synchronous=FULL&busy_timeout=60000");
        try (var create = db.createStatement()) {
          create.execute("CREATE TABLE " + table + " (" + columns + ")");
        }
        db.setAutoCommit(false);
        return new Writer(db, this);
      }
    } catch (SQLException | ClassNotFoundException e) {
      throw new IOException(e);
    }
  }

  private record Writer(Connection db, SqliteSink sink, Map<Object, Row> waiting) implements SinkWriter<Row> {
    Writer(Connection db, SqliteSink sink) {
      this(db, sink, new LinkedHashMap<>());
    }

    @Override
    public void write(Row row, Context context) {
      waiting.put(sink.keyed ? row.getField(0) : waiting.size(), Row.copy(row));
    }

    @Override
    public void flush(boolean endOfInput) throws IOException {
      int width = sink.columns.split(",").length;
      try (var insert = db.prepareStatement("INSERT OR REPLACE INTO " + sink.table + " VALUES (?" + ", ?".repeat(width - 1) + ")")) {
        for (Row row : waiting.values()) {
          for (int i = 0; i < width; i++) {
            Object field = row.getField(i);
            insert.setObject(i + 1, field instanceof Long ? field : field.toString());
          }
          insert.addBatch();
        }
        insert.executeBatch();
        db.commit();
      } catch (SQLException e) {
        throw new IOException(e);
      }
      waiting.clear();
      if (endOfInput) {
        Meter.current.lap();
      }
    }

    @Override
    public void close() throws SQLException {
      db.close();
    }
  }
}
