import org.apache.storm.generated.StormTopology;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Tuple;

/** Spout, relay, sink. */
final class Relay implements Main.Job {
  private static volatile Sink sink;

  @Override
  public StormTopology build(Request request) {
    TopologyBuilder builder = new TopologyBuilder();
    builder.setSpout("numbers", new Sequence(request));
    builder.setBolt("relay", new Bolt.Pass()).localOrShuffleGrouping("numbers");
    builder.setBolt("sink", new Sink()).localOrShuffleGrouping("relay");
    return builder.createTopology();
  }

  @Override
  public void addResults(Reply reply) {
    reply.relayed = sink.inPlace;
  }

  private static final class Sink extends Bolt {
    private long got;
    private long inPlace;

    @Override
    public void execute(Tuple in) {
      if (got == 0) {
        sink = this;
      }
      if (in.getLong(0) == got++) {
        inPlace++;
      }
      out.ack(in);
    }
  }
}
