import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs each request as a job in a local cluster, with exactly-once checkpoints to disk. */
public final class Main {
  public static void main(String[] args) {
    Runner.serve(Main::run);
  }

  private static Reply run(Request request) throws Exception {
    Meter.current = new Meter();
    Map<String, String> settings = new HashMap<>();
    request.settings.forEach((key, value) -> settings.put(key, value.toString()));
    settings.put("execution.checkpointing.dir", Path.of("checkpoints").toUri().toString());
    settings.put("restart-strategy.type", "none");
    var env = StreamExecutionEnvironment.createLocalEnvironment(request.number("parallelism"), Configuration.fromMap(settings));
    switch (request.work) {
      case "wordcount" -> {
        return WordCount.run(env, request);
      }
      case "job" -> new Jobs(env, request).build();
      case "nexmark" -> Nexmark.build(env, request);
      case "profiles" -> Profiles.build(env, request);
      default -> throw new IllegalArgumentException("no work is named " + request.work);
    }
    env.execute();
    return Meter.current.lastLap();
  }

  /** Makes the records 0 to n-1. The tasks take them in turn, so all are at the same event time. */
  static <T> DataStream<T> generate(
      StreamExecutionEnvironment env, long n, GeneratorFunction<Long, T> record, TypeInformation<T> type, WatermarkStrategy<T> time) {
    int tasks = env.getParallelism();
    long share = n / tasks;
    GeneratorFunction<Long, T> inTurn = i -> {
      long place = i % share;
      if (place == 0) {
        Meter.current.begin();
      }
      return record.map(place * tasks + i / share);
    };
    return env.fromSource(new DataGeneratorSource<>(inTurn, n, type), time, "generator");
  }
}
