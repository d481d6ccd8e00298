import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;

/** One run; see package race. */
public final class Request implements Serializable {
  public String work;
  public String name;
  public long messages;
  public String book;
  public int perSecond;
  public int relays;
  public long keys;
  public String job;
  public HashMap<String, String> variables;
  public HashMap<String, Object> settings;
  public String profile;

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

  boolean flag(String setting) {
    return (Boolean) settings.get(setting);
  }
}
