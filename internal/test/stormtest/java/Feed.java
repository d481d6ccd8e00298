import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.storm.Config;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Values;

/** Emits each value as a tracked message, and replays it or records its outcome. */
final class Feed extends BaseRichSpout {
  private final Spec.Component spec;
  private transient Run run;
  private transient SpoutOutputCollector out;
  private transient long[] emitted;
  private long timeout;
  private int next;

  Feed(Spec.Component spec) {
    this.spec = spec;
  }

  @Override
  public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
    this.run = Run.current;
    this.out = out;
    emitted = new long[spec.values.size()];
    timeout = TimeUnit.SECONDS.toNanos(((Number) conf.get(Config.TOPOLOGY_MESSAGE_TIMEOUT_SECS)).longValue());
  }

  @Override
  public void nextTuple() {
    if (next < emitted.length && run.unprepared.get() == 0) {
      emit(next++);
    }
  }

  private void emit(int id) {
    emitted[id] = System.nanoTime();
    String value = spec.values.get(id);
    out.emit(spec.streams.get("default").size() == 1 ? new Values(value) : new Values(value, spec.name + ":" + value), id);
  }

  @Override
  public void ack(Object id) {
    run.lastAck = System.nanoTime();
    if (run.firstAck == 0) {
      run.firstAck = run.lastAck;
    }
    end((Integer) id, "acked");
  }

  @Override
  public void fail(Object id) {
    if (spec.replay) {
      run.replays.increment();
      emit((Integer) id);
    } else {
      // Storm gives no cause, but a timeout is the only one that takes this long.
      end((Integer) id, System.nanoTime() - emitted[(Integer) id] > timeout * 0.9 ? "timed out" : "failed");
    }
  }

  private void end(int id, String outcome) {
    if (!spec.replay) {
      run.outcomes.merge(spec.name + ":" + spec.values.get(id), outcome, (a, b) -> a + " and " + b);
    }
    run.unfinished.countDown();
  }

  @Override
  public void declareOutputFields(OutputFieldsDeclarer declarer) {
    spec.declare(declarer);
  }
}
