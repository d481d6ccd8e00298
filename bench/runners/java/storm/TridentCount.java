import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.trident.TridentTopology;
import org.apache.storm.trident.operation.BaseFunction;
import org.apache.storm.trident.operation.TridentCollector;
import org.apache.storm.trident.operation.builtin.Count;
import org.apache.storm.trident.spout.IBatchSpout;
import org.apache.storm.trident.state.StateFactory;
import org.apache.storm.trident.state.TransactionalValue;
import org.apache.storm.trident.state.map.IBackingMap;
import org.apache.storm.trident.state.map.TransactionalMap;
import org.apache.storm.trident.tuple.TridentTuple;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/** The exactly-once word count, into memory. Trident sums each batch before the keyed edge. */
final class TridentCount implements Main.Job {
  @SuppressWarnings("rawtypes") // as TransactionalMap takes it
  private static final Map<List<Object>, TransactionalValue> table = new ConcurrentHashMap<>();

  @Override
  public StormTopology build(Request request) {
    table.clear();
    StateFactory state = (conf, metrics, partition, partitions) -> TransactionalMap.build(new Memory());
    TridentTopology topology = new TridentTopology();
    var lines = topology.newStream("lines" + System.nanoTime(), new Batches(request));
    if (request.number("parallelism") > 1) {
      lines = lines.parallelismHint(1).shuffle();
    }
    lines.each(new Fields("line"), new Split(), new Fields("word")).parallelismHint(request.number("parallelism"))
        .groupBy(new Fields("word"))
        .persistentAggregate(state, new Count(), new Fields("count")).parallelismHint(request.number("parallelism"));
    return topology.build();
  }

  @Override
  public void addResults(Reply reply) {
    reply.counts = new HashMap<>();
    table.forEach((key, value) -> reply.counts.put((String) key.get(0), (Long) value.getVal()));
  }

  @SuppressWarnings("rawtypes")
  private static final class Memory implements IBackingMap<TransactionalValue> {
    @Override
    public List<TransactionalValue> multiGet(List<List<Object>> keys) {
      return keys.stream().map(table::get).toList();
    }

    @Override
    public void multiPut(List<List<Object>> keys, List<TransactionalValue> values) {
      for (int i = 0; i < keys.size(); i++) {
        table.put(keys.get(i), values.get(i));
      }
    }
  }

  private static final class Split extends BaseFunction {
    @Override
    public void execute(TridentTuple line, TridentCollector out) {
      Words.each(line.getString(0), word -> out.emit(new Values(word)));
    }
  }

  private static final class Batches implements IBatchSpout {
    private final Request request;
    private final long size;
    private transient String[] book;

    Batches(Request request) {
      this.request = request;
      size = request.number("batch");
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext context) {
      book = request.lines();
    }

    @Override
    public void emitBatch(long txid, TridentCollector out) {
      Meter.current.begin();
      for (long i = (txid - 1) * size; i < Math.min(txid * size, request.messages); i++) {
        out.emit(new Values(book[(int) (i % book.length)]));
      }
    }

    @Override
    public void ack(long txid) {
      if (txid * size >= request.messages) {
        Reply reply = Meter.current.reading();
        reply.commits = txid;
        Meter.current.ended.complete(reply);
      }
    }

    @Override
    public void close() {}

    @Override
    public Map<String, Object> getComponentConfiguration() {
      return new HashMap<>(Map.of("topology.max.task.parallelism", 1));
    }

    @Override
    public Fields getOutputFields() {
      return new Fields("line");
    }
  }
}
