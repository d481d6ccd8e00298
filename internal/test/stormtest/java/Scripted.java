import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import org.apache.storm.generated.GlobalStreamId;
import org.apache.storm.grouping.CustomStreamGrouping;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.task.WorkerTopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;

/** Follows a Script, as scripted_test.go does on gale. Tuples are (key, path). */
final class Scripted extends BaseRichBolt {
  private final Spec.Component spec;
  private final Map<String, Tuple> halves = new HashMap<>();
  private transient Run run;
  private transient TopologyContext context;
  private transient OutputCollector out;

  Scripted(Spec.Component spec) {
    this.spec = spec;
  }

  static int choose(String text, int choices) {
    CRC32 crc = new CRC32();
    crc.update(text.getBytes(StandardCharsets.UTF_8));
    return (int) (crc.getValue() % 65521 % choices);
  }

  @Override
  public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
    this.run = Run.current;
    this.context = context;
    this.out = out;
    run.unprepared.decrementAndGet();
  }

  @Override
  public void execute(Tuple in) {
    String key = in.getString(0);
    String place = spec.name + (spec.script.byTask ? "#" + context.getThisTaskIndex() : "");
    run.count(place);
    List<Tuple> inputs = List.of(in);
    String path = in.getString(1) + ">" + place;
    if (spec.script.join) {
      Tuple other = halves.remove(key);
      if (other == null) {
        halves.put(key, in);
        return;
      }
      inputs = List.of(other, in);
      path = key + ">" + place;
    }
    Spec.Action action = spec.script.actions.get(choose(path, spec.script.actions.size()));
    if (action.sleepMillis > 0) {
      Utils.sleep(action.sleepMillis);
    }
    for (int i = 0; i < action.steps.size(); i++) {
      switch (action.steps.get(i)) {
        case "emit" -> emit(inputs, key, path + "." + i);
        case "emit unanchored" -> emit(List.of(), key, path + "." + i);
        case "emit anchored twice" -> emit(List.of(in, inputs.get(0), in), key, path + "." + i);
        case "ack" -> inputs.forEach(out::ack);
        case "fail" -> inputs.forEach(out::fail);
        default -> throw new IllegalArgumentException("no step is named " + action.steps.get(i));
      }
    }
  }

  private void emit(List<Tuple> anchors, String key, String path) {
    out.emit(anchors, new Values(key, path));
    for (String target : spec.script.direct) {
      List<Integer> tasks = context.getComponentTasks(target).stream().sorted().toList();
      out.emitDirect(tasks.get(choose(path, tasks.size())), "direct", anchors, new Values(key, path));
    }
  }

  @Override
  public void declareOutputFields(OutputFieldsDeclarer declarer) {
    spec.declare(declarer);
  }

  /** Sends each tuple to a subset of the tasks, perhaps none, that its path decides. */
  static final class Subset implements CustomStreamGrouping {
    private List<Integer> tasks;

    @Override
    public void prepare(WorkerTopologyContext context, GlobalStreamId stream, List<Integer> tasks) {
      this.tasks = tasks;
    }

    @Override
    public List<Integer> chooseTasks(int sender, List<Object> values) {
      int mask = choose((String) values.get(1), 1 << tasks.size());
      List<Integer> chosen = new ArrayList<>();
      for (int i = 0; i < tasks.size(); i++) {
        if ((mask >> i & 1) == 1) {
          chosen.add(tasks.get(i));
        }
      }
      return chosen;
    }
  }
}
