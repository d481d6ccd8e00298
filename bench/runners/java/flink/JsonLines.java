import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;

/** Parses a file straight from its bytes, on the source's own reading thread. */
final class JsonLines extends SimpleStreamFormat<Line> {
  private final String textField;
  private final String numberField;

  JsonLines(String textField, String numberField) {
    this.textField = textField;
    this.numberField = numberField;
  }

  @Override
  public Reader<Line> createReader(Configuration configuration, FSDataInputStream stream) throws IOException {
    Meter.current.begin();
    JsonParser parser = Line.JSON.createParser(stream);
    return new Reader<>() {
      @Override
      public Line read() throws IOException {
        return Line.read(parser, textField, numberField);
      }

      @Override
      public void close() throws IOException {
        parser.close();
      }
    };
  }

  @Override
  public TypeInformation<Line> getProducedType() {
    return TypeInformation.of(Line.class);
  }
}
