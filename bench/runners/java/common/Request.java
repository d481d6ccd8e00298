import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;

/** One run; see package race. */
public final class Request implements Serializable {
  public String work;
  public String book;
  public long messages;
  public int perSecond;
  public int tasks;
  public int relays;
  public String broker;
  public String input;
  public String app;
  public HashMap<String, Object> settings;

  String[] lines() {
    try (var lines = Files.lines(Path.of(book))) {
      return lines.toArray(String[]::new);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  int number(String setting) {
    return ((Number) settings.get(setting)).intValue();
  }

  /** The tasks of each bolt: as asked, or else the peer's best. */
  int parallelism() {
    return tasks > 0 ? tasks : number("parallelism");
  }
}
