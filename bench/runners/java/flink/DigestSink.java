import java.io.Serializable;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Adds results to the run's digest. */
record DigestSink<T>(Adder<T> adder) implements Sink<T> {
  interface Adder<T> extends Serializable {
    void add(Digest rows, T result);
  }

  @Override
  public SinkWriter<T> createWriter(WriterInitContext context) {
    Digest rows = new Digest();
    return new SinkWriter<>() {
      @Override
      public void write(T result, Context context) {
        adder.add(rows, result);
      }

      @Override
      public void flush(boolean endOfInput) {
        if (endOfInput) {
          Meter.current.digest.merge(rows);
          Meter.current.lap();
        }
      }

      @Override
      public void close() {}
    };
  }
}
