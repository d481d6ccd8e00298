import java.util.HashMap;
import java.util.Map;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.generated.StormTopology;

/** Runs each request as a topology in one worker of a local cluster. */
public final class Main implements Runner {
  private final LocalCluster cluster;
  private int submitted;

  private Main() throws Exception {
    cluster = new LocalCluster.Builder().withSupervisors(1).withPortsPerSupervisor(2)
        .withDaemonConf("supervisor.monitor.frequency.secs", 1)
        .withDaemonConf("nimbus.monitor.freq.secs", 1)
        .withDaemonConf("supervisor.worker.shutdown.sleep.secs", 0)
        .withDaemonConf("topology.enable.message.timeouts", true) // as on a real cluster
        .withDaemonConf("storm.zookeeper.session.timeout", 120_000)
        .build();
  }

  public static void main(String[] args) throws Exception {
    var out = System.out;
    System.setOut(System.err);
    Main storm = new Main();
    System.setOut(out);
    Runner.serve(storm);
  }

  @Override
  public Reply run(Request request) throws Exception {
    Meter meter = Meter.current = new Meter();
    Job job = switch (request.work) {
      case "wordcount" -> new WordCount();
      case "exact" -> new TridentCount();
      default -> throw new IllegalArgumentException("no work is named " + request.work);
    };
    Map<String, Object> conf = new HashMap<>(request.settings);
    conf.keySet().removeIf(key -> !key.startsWith("topology."));
    String name = request.work + "-" + ++submitted;
    cluster.submitTopology(name, conf, job.build(request));
    Reply reply = meter.ended.get();

    KillOptions atOnce = new KillOptions();
    atOnce.set_wait_secs(0);
    cluster.killTopologyWithOpts(name, atOnce);
    // A worker that is still running would slow down whatever is measured next.
    while (Thread.getAllStackTraces().keySet().stream().anyMatch(t -> t.getName().contains("-executor["))) {
      Thread.sleep(50);
    }
    job.addResults(reply);
    return reply;
  }

  /** A topology that completes the meter when its input is acked. */
  interface Job {
    StormTopology build(Request request);

    /** Called when the tasks have ended. */
    void addResults(Reply reply);
  }
}
