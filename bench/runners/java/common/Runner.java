import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/** A system that answers requests. */
interface Runner {
  Reply run(Request request) throws Exception;

  /** Answers each line of stdin with one on stdout. A failure ends the process. */
  static void serve(Runner runner) {
    PrintStream replies = System.out;
    System.setOut(System.err);
    ObjectMapper json = new ObjectMapper();
    try (var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
      for (String line; (line = requests.readLine()) != null; ) {
        replies.write(json.writeValueAsBytes(runner.run(json.readValue(line, Request.class))));
        replies.println();
        replies.flush();
      }
    } catch (Throwable e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }
}
