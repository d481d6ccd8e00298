import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.time.Instant;
import java.time.LocalDate;

/** What a job needs of a JSON record. It is read by Jackson's streaming parser, with no tree and no reflection. */
public final class Line {
  static final JsonFactory JSON = new JsonFactory();

  public String text;
  public long time;
  /** The field "order". */
  public long order;
  public long number;

  /** Reads the next object, or returns null at the end. Other fields are skipped. */
  static Line read(JsonParser parser, String textField, String numberField) throws IOException {
    if (parser.nextToken() == null) {
      return null;
    }
    Line line = new Line();
    for (String name; (name = parser.nextFieldName()) != null; ) {
      parser.nextToken();
      if (name.equals("time")) {
        line.time = millis(parser);
      } else if (name.equals(textField)) {
        line.text = parser.getText();
      } else if (name.equals(numberField)) {
        line.number = parser.getLongValue();
      } else if (name.equals("order")) {
        line.order = parser.getLongValue();
      } else {
        parser.skipChildren();
      }
    }
    return line;
  }

  /** Instant.parse alone would cost more than the rest of the line. */
  private static long millis(JsonParser parser) throws IOException {
    char[] c = parser.getTextCharacters();
    int at = parser.getTextOffset();
    if (parser.getTextLength() != "2026-01-01T00:00:00.000Z".length() || c[at + 23] != 'Z') {
      return Instant.parse(parser.getText()).toEpochMilli();
    }
    long day = LocalDate.of(digits(c, at, 4), digits(c, at + 5, 2), digits(c, at + 8, 2)).toEpochDay();
    return (((day * 24 + digits(c, at + 11, 2)) * 60 + digits(c, at + 14, 2)) * 60 + digits(c, at + 17, 2)) * 1000 + digits(c, at + 20, 3);
  }

  private static int digits(char[] c, int from, int n) {
    int value = 0;
    for (int i = from; i < from + n; i++) {
      value = value * 10 + c[i] - '0';
    }
    return value;
  }
}
