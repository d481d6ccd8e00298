import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Lines, split, count, with every word anchored. */
final class WordCount implements Main.Job {
  private static final Queue<Map<String, long[]>> counters = new ConcurrentLinkedQueue<>();

  @Override
  public StormTopology build(Request request) {
    int tasks = request.number("parallelism");
    TopologyBuilder builder = new TopologyBuilder();
    builder.setSpout("lines", new Sequence(request));
    builder.setBolt("split", new Split(), tasks).localOrShuffleGrouping("lines");
    builder.setBolt("count", new Count(), tasks).fieldsGrouping("split", new Fields("value"));
    return builder.createTopology();
  }

  @Override
  public void addResults(Reply reply) {
    reply.counts = new HashMap<>();
    for (Map<String, long[]> counter; (counter = counters.poll()) != null; ) {
      counter.forEach((word, n) -> reply.counts.merge(word, n[0], Long::sum));
    }
  }

  private static final class Split extends Bolt {
    @Override
    public void execute(Tuple line) {
      Words.each(line.getString(0), word -> out.emit(line, new Values(word)));
      out.ack(line);
    }
  }

  private static final class Count extends Bolt {
    private final HashMap<String, long[]> counter = new HashMap<>();

    @Override
    public void execute(Tuple word) {
      if (counter.isEmpty()) {
        counters.add(counter);
        Meter.current.noteResult();
      }
      counter.computeIfAbsent(word.getString(0), w -> new long[1])[0]++;
      out.ack(word);
    }
  }
}
