import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.topology.BoltDeclarer;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;

/** Runs each topology that a line of stdin describes, and prints its result as a line. */
public final class Harness {
  public static void main(String[] args) {
    PrintStream replies = System.out;
    System.setOut(System.err);
    try {
      serve(replies);
    } catch (Exception e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private static void serve(PrintStream replies) throws Exception {
    ObjectMapper json = new ObjectMapper();
    LocalCluster cluster = new LocalCluster.Builder().withSupervisors(1).withPortsPerSupervisor(2)
        .withDaemonConf("supervisor.monitor.frequency.secs", 1)
        .withDaemonConf("nimbus.monitor.freq.secs", 1)
        .withDaemonConf("topology.enable.message.timeouts", true) // as on a real cluster
        .withDaemonConf("storm.zookeeper.session.timeout", 120_000)
        .build();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    KillOptions atOnce = new KillOptions();
    atOnce.set_wait_secs(0);
    int submitted = 0;
    for (String line; (line = requests.readLine()) != null; ) {
      Spec.Topology topology = json.readValue(line, Spec.Topology.class);
      String name = topology.name + "-" + ++submitted;
      Run run = Run.current = new Run(topology);
      cluster.submitTopology(name, new HashMap<>(topology.conf), build(topology));
      Map<String, Object> result = run.await();
      byte[] reply = json.writeValueAsBytes(result);
      cluster.killTopologyWithOpts(name, atOnce);
      // A worker that is still running would slow down whatever is measured next.
      while (Thread.getAllStackTraces().keySet().stream().anyMatch(t -> t.getName().contains("-executor["))) {
        Thread.sleep(50);
      }
      replies.write(reply);
      replies.println();
      replies.flush();
    }
  }

  private static StormTopology build(Spec.Topology topology) {
    TopologyBuilder builder = new TopologyBuilder();
    for (Spec.Component c : topology.components) {
      if (c.inputs.isEmpty()) {
        builder.setSpout(c.name, c.kind.equals("feed") ? new Feed(c) : new Shell.Spout(c));
        continue;
      }
      BoltDeclarer bolt = builder.setBolt(c.name, bolt(c)).setNumTasks(Math.max(c.tasks, 1));
      for (Spec.Input in : c.inputs) {
        Fields key = new Fields(topology.components.stream()
            .filter(source -> source.name.equals(in.from)).findFirst().orElseThrow().streams.get(in.stream).get(0));
        switch (in.grouping) {
          case "shuffle" -> bolt.shuffleGrouping(in.from, in.stream);
          case "local-or-shuffle" -> bolt.localOrShuffleGrouping(in.from, in.stream);
          case "none" -> bolt.noneGrouping(in.from, in.stream);
          case "key" -> bolt.fieldsGrouping(in.from, in.stream, key);
          case "partial-key" -> bolt.partialKeyGrouping(in.from, in.stream, key);
          case "global" -> bolt.globalGrouping(in.from, in.stream);
          case "all" -> bolt.allGrouping(in.from, in.stream);
          case "direct" -> bolt.directGrouping(in.from, in.stream);
          case "custom" -> bolt.customGrouping(in.from, in.stream, new Scripted.Subset());
          default -> throw new IllegalArgumentException("no grouping is named " + in.grouping);
        }
      }
    }
    return builder.createTopology();
  }

  private static IRichBolt bolt(Spec.Component c) {
    return switch (c.kind) {
      case "shell" -> new Shell.Bolt(c);
      case "count" -> new Count(c);
      case "script" -> new Scripted(c);
      default -> throw new IllegalArgumentException("no kind of bolt is named " + c.kind);
    };
  }
}
