import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/** What the tasks of one topology share, since all are in this JVM. */
final class Run {
  static volatile Run current;

  /** Feeds wait for the bolts, so that starting up counts toward no timeout. */
  final AtomicInteger unprepared = new AtomicInteger();
  final CountDownLatch unfinished;
  final Map<String, String> outcomes = new ConcurrentHashMap<>();
  final Map<String, LongAdder> counts = new ConcurrentHashMap<>();
  final LongAdder replays = new LongAdder();
  volatile long firstAck;
  volatile long lastAck;

  Run(Spec.Topology topology) {
    int awaited = 0;
    for (Spec.Component c : topology.components) {
      awaited += c.until + (c.values == null ? 0 : c.values.size());
      unprepared.addAndGet(c.inputs.isEmpty() ? 0 : Math.max(c.tasks, 1));
    }
    unfinished = new CountDownLatch(awaited);
  }

  void count(String what) {
    counts.computeIfAbsent(what, k -> new LongAdder()).increment();
  }

  Map<String, Object> await() throws InterruptedException {
    unfinished.await();
    Map<String, Long> sums = new HashMap<>();
    counts.forEach((what, count) -> sums.put(what, count.sum()));
    return Map.of("outcomes", outcomes, "counts", sums, "replays", replays.sum(), "elapsed", lastAck - firstAck);
  }
}
