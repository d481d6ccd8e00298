import java.util.Map;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.IRichSpout;
import org.apache.storm.topology.OutputFieldsDeclarer;

/** Storm's own subprocess components, running any command. */
final class Shell {
  private Shell() {}

  static final class Spout extends ShellSpout implements IRichSpout {
    private final Spec.Component spec;

    Spout(Spec.Component spec) {
      super(spec.command.toArray(String[]::new));
      this.spec = spec;
      changeChildCWD(false);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      spec.declare(declarer);
    }

    @Override
    public Map<String, Object> getComponentConfiguration() {
      return null;
    }
  }

  static final class Bolt extends ShellBolt implements IRichBolt {
    private final Spec.Component spec;

    Bolt(Spec.Component spec) {
      super(spec.command.toArray(String[]::new));
      this.spec = spec;
      changeChildCWD(false);
    }

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
      super.prepare(conf, context, out);
      Run.current.unprepared.decrementAndGet();
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      spec.declare(declarer);
    }

    @Override
    public Map<String, Object> getComponentConfiguration() {
      return null;
    }
  }
}
