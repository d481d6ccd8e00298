import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.tuple.Fields;

/** The request, as stormtest.go describes it. */
final class Spec {
  private Spec() {}

  static class Topology implements Serializable {
    public String name;
    public Map<String, Object> conf;
    public List<Component> components;
  }

  static class Component implements Serializable {
    public String name;
    public String kind;
    public int tasks;
    public Map<String, List<String>> streams = Map.of();
    public List<Input> inputs = List.of();
    public List<String> command;
    public List<String> values;
    public boolean replay;
    public int until;
    public Script script;

    void declare(OutputFieldsDeclarer declarer) {
      streams.forEach((id, fields) -> declarer.declareStream(id, id.equals("direct"), new Fields(fields)));
    }
  }

  static class Input implements Serializable {
    public String from;
    public String stream = "default";
    public String grouping;
  }

  static class Script implements Serializable {
    public List<Action> actions;
    public boolean byTask;
    public boolean join;
    public List<String> direct = List.of();
  }

  static class Action implements Serializable {
    public int sleepMillis;
    public List<String> steps = List.of();
  }
}
