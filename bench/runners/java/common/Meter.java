import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

/** Measures one run from its first message, so that starting a job costs a peer nothing. */
final class Meter {
  /** Tasks reach it here, since they are copied when a job is submitted. */
  static volatile Meter current;

  private static final OperatingSystemMXBean OS = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();

  final CompletableFuture<Reply> begun = new CompletableFuture<>();
  final CompletableFuture<Reply> ended = new CompletableFuture<>();
  final Digest digest = new Digest();
  private final AtomicLong firstResult = new AtomicLong();
  private long began;
  private long cpuBefore;
  private Reply lastLap;

  /** Only the first call counts. */
  synchronized void begin() {
    if (began == 0) {
      cpuBefore = OS.getProcessCpuTime();
      began = now();
      begun.complete(reading());
    }
  }

  /** Only the first call counts. */
  void noteResult() {
    firstResult.compareAndSet(0, now());
  }

  /** Each sink calls it when it has written all, so that stopping a job costs a peer nothing. */
  synchronized void lap() {
    lastLap = reading();
  }

  synchronized Reply lastLap() {
    return lastLap;
  }

  synchronized Reply reading() {
    Reply reply = new Reply();
    reply.digest = digest;
    reply.began = began;
    reply.firstResult = firstResult.get();
    reply.seconds = (now() - began) / 1e6;
    reply.cpuSeconds = (OS.getProcessCpuTime() - cpuBefore) / 1e9;
    reply.peakBytes = peakBytes();
    return reply;
  }

  private static long now() {
    return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
  }

  private static long peakBytes() {
    try (var status = Files.lines(Path.of("/proc/self/status"))) {
      return status.filter(line -> line.startsWith("VmHWM:")).mapToLong(line -> Long.parseLong(line.split("\\s+")[1]) << 10).sum();
    } catch (IOException onlyLinuxHasIt) {
      return 0;
    }
  }
}
