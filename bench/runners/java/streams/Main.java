import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/**
 * The exactly-once word count of Kafka Streams. Every word crosses the repartition topic. The store
 * is in memory and has no changelog, since gale's job keeps no totals either.
 */
public final class Main implements Runner {
  private static final byte[] NOTHING = {};

  private KafkaStreams streams;

  public static void main(String[] args) {
    Runner.serve(new Main());
  }

  @Override
  public Reply run(Request request) throws Exception {
    if (request.work.equals("stop")) {
      Reply reply = Meter.current.reading();
      streams.close();
      return reply;
    }
    Meter meter = Meter.current = new Meter();
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(request.input, Consumed.with(Serdes.ByteArray(), Serdes.String()))
        .flatMap((key, line) -> {
          if (!meter.begun.isDone()) {
            meter.begin();
          }
          List<KeyValue<String, byte[]>> words = new ArrayList<>(32);
          Words.each(line, word -> words.add(KeyValue.pair(word, NOTHING)));
          return words;
        })
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .count(Materialized.<String, Long>as(Stores.inMemoryKeyValueStore("counts")).withLoggingDisabled())
        .toStream()
        .to(request.app, Produced.with(Serdes.String(), Serdes.Long()));

    Properties properties = new Properties();
    request.settings.forEach((key, value) -> properties.put(key, value.toString()));
    properties.put("application.id", request.app);
    properties.put("bootstrap.servers", request.broker);
    properties.put("processing.guarantee", "exactly_once_v2");
    streams = new KafkaStreams(builder.build(), properties);
    streams.setUncaughtExceptionHandler(failure -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    return meter.begun.get();
  }
}
