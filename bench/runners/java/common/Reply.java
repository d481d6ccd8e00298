import java.util.Map;

/** The outcome of a run; see package race. */
public final class Reply {
  public long began;
  public long firstResult;
  public double seconds;
  public double cpuSeconds;
  public long peakBytes;
  public Map<String, Long> counts;
  public Digest digest;
  public double[] latencies;
  public long commits;
}
