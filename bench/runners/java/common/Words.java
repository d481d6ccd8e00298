import java.util.function.Consumer;

/** Splits as Go's strings.Fields does, with no regular expression and no list. */
final class Words {
  static void each(String line, Consumer<String> emit) {
    int start = 0;
    for (int i = 0; i <= line.length(); i++) {
      if (i == line.length() || isSpace(line.charAt(i))) {
        if (i > start) {
          emit.accept(line.substring(start, i));
        }
        start = i + 1;
      }
    }
  }

  private static boolean isSpace(char c) {
    return c <= ' ' ? c == ' ' || c >= '\t' && c <= '\r' : c >= 0x85 && (c == 0x85 || Character.isSpaceChar(c));
  }
}
