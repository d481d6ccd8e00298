import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.VarCharType;
import org.apache.flink.types.Row;

/** Flink's SQL planner, on rows in its internal form, so that nothing is converted on the way in. */
final class Sql {
  private final StreamTableEnvironment tables;

  Sql(StreamExecutionEnvironment env) {
    tables = StreamTableEnvironment.create(env);
    tables.getConfig().set("table.local-time-zone", "UTC");
  }

  /** For queries that update their results. */
  Sql withMiniBatches() {
    tables.getConfig()
        .set("table.exec.mini-batch.enabled", "true")
        .set("table.exec.mini-batch.allow-latency", "2s")
        .set("table.exec.mini-batch.size", "50000");
    return this;
  }

  /** The first column is text and the rest are integers. The event time is added as the column ts. */
  <T> Sql table(String name, DataStream<T> records, MapFunction<T, RowData> toRow, String... columns) {
    LogicalType[] types = new LogicalType[columns.length];
    for (int i = 0; i < types.length; i++) {
      types[i] = i == 0 ? VarCharType.STRING_TYPE : new BigIntType(false);
    }
    var rows = records.map(toRow, InternalTypeInfo.of(RowType.of(types, columns))).setParallelism(records.getParallelism());
    tables.createTemporaryView(name, rows,
        Schema.newBuilder().columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime").watermark("ts", "SOURCE_WATERMARK()").build());
    return this;
  }

  Sql view(String name, String query) {
    tables.createTemporaryView(name, tables.sqlQuery(query));
    return this;
  }

  DataStream<Row> query(String query) {
    return tables.toChangelogStream(tables.sqlQuery(query), Schema.newBuilder().build(), ChangelogMode.all());
  }
}
