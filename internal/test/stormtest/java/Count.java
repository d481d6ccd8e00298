import java.util.Map;
import java.util.stream.Collectors;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Counts tuples by their values, joined with spaces. */
final class Count extends BaseRichBolt {
  private final boolean awaited;
  private transient Run run;
  private transient OutputCollector out;

  Count(Spec.Component spec) {
    awaited = spec.until > 0;
  }

  @Override
  public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
    this.run = Run.current;
    this.out = out;
    run.unprepared.decrementAndGet();
  }

  @Override
  public void execute(Tuple in) {
    if (TupleUtils.isTick(in)) {
      return;
    }
    run.count(in.size() == 1
        ? in.getValue(0).toString()
        : in.getValues().stream().map(String::valueOf).collect(Collectors.joining(" ")));
    out.ack(in);
    if (awaited) {
      run.unfinished.countDown();
    }
  }

  @Override
  public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
