import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/** Emits the lines of the request's book, tracked. */
final class Sequence extends BaseRichSpout {
  private final Request request;
  private transient SpoutOutputCollector out;
  private transient String[] book;
  private transient long[] emitted;
  private transient double[] latencies;
  private long next;
  private long acked;

  Sequence(Request request) {
    this.request = request;
  }

  @Override
  public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
    out = collector;
    book = request.lines();
    if (request.perSecond > 0) {
      emitted = new long[(int) request.messages];
      latencies = new double[emitted.length];
    }
  }

  @Override
  public void nextTuple() {
    if (next == request.messages) {
      return;
    } else if (next == 0) {
      Meter.current.begin();
    }
    if (emitted != null) {
      long now = System.nanoTime();
      if (next > 0 && now - emitted[0] < next * 1_000_000_000L / request.perSecond) {
        return;
      }
      emitted[(int) next] = now;
    }
    Long id = next;
    out.emit(new Values(book[(int) (next % book.length)]), id);
    next++;
  }

  @Override
  public void ack(Object id) {
    if (emitted != null) {
      latencies[(int) acked] = (System.nanoTime() - emitted[((Long) id).intValue()]) / 1e6;
    }
    if (++acked == request.messages) {
      Reply reply = Meter.current.reading();
      reply.latencies = latencies;
      Meter.current.ended.complete(reply);
    }
  }

  @Override
  public void fail(Object id) {
    Meter.current.ended.completeExceptionally(new IllegalStateException("message " + id + " failed"));
  }

  @Override
  public void declareOutputFields(OutputFieldsDeclarer declarer) {
    declarer.declare(new Fields("value"));
  }
}
