import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.SessionStore;

/** Sessions in Kafka Streams, exactly once. The clicks are keyed by visitor, so nothing is repartitioned. */
public final class Main implements Runner {
  private static final Duration GAP = Duration.ofMinutes(30);
  private static final Duration GRACE = Duration.ofMinutes(1);

  private KafkaStreams streams;

  public static void main(String[] args) {
    Runner.serve(new Main());
  }

  @Override
  public Reply run(Request request) throws Exception {
    if (request.work.equals("stop")) {
      Reply reply = Meter.current.reading();
      streams.close();
      streams.cleanUp();
      return reply;
    }
    Meter meter = Meter.current = new Meter();
    StreamsBuilder builder = new StreamsBuilder();
    var windowed = builder
        .stream(request.variables.get("input"), Consumed.with(Serdes.String(), Serdes.ByteArray()).withTimestampExtractor((click, partitionTime) -> {
          if (!meter.begun.isDone()) {
            meter.begin();
          }
          return timeOf((byte[]) click.value());
        }))
        .groupByKey()
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(GAP, GRACE));
    Duration kept = GAP.plus(GRACE).multipliedBy(3); // by default, a jump in time drops sessions before they are emitted
    var store = Materialized.<String, Long, SessionStore<Bytes, byte[]>>as("visits").withRetention(kept)
        .withStoreType(request.flag("memory") ? Materialized.StoreType.IN_MEMORY : Materialized.StoreType.ROCKS_DB);
    var closed = request.flag("suppress")
        ? windowed.count(store).suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        : windowed.emitStrategy(EmitStrategy.onWindowClose()).count(store);
    closed.toStream()
        .filter((session, clicks) -> clicks != null)
        .map((session, clicks) -> KeyValue.pair(session.key(), json(session, clicks)))
        .to(request.variables.get("output"), Produced.with(Serdes.String(), Serdes.ByteArray()));

    Properties properties = new Properties();
    request.settings.forEach((key, value) -> properties.put(key, value.toString()));
    properties.put("application.id", request.variables.get("output"));
    properties.put("bootstrap.servers", request.variables.get("brokers"));
    properties.put("processing.guarantee", "exactly_once_v2");
    properties.put("__emit.interval.ms.kstreams.windowed.aggregation__", "200"); // or the last sessions would wait a second
    streams = new KafkaStreams(builder.build(), properties);
    streams.setUncaughtExceptionHandler(failure -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    return meter.begun.get();
  }

  private static long timeOf(byte[] click) {
    try (var parser = Line.JSON.createParser(click)) {
      return Line.read(parser, null, null).time;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static byte[] json(Windowed<String> session, long clicks) {
    return ("{\"visitor\":\"" + session.key() + "\",\"first\":\"" + session.window().startTime() + "\",\"last\":\"" + session.window().endTime()
        + "\",\"clicks\":" + clicks + "}").getBytes(StandardCharsets.UTF_8);
  }
}
