import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Runs each line of stdin in Hive, with a metastore inside this process, and prints "ROWS" or "ERROR" for it. */
public class Statements {
  public static void main(String[] arguments) throws Exception {
    SessionState.start(new HiveConf(SessionState.class));
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String statement; (statement = input.readLine()) != null; ) {
      Driver hive = new Driver(SessionState.get().getConf());
      try {
        String refusal = hive.run(statement).getErrorMessage();
        List<String> rows = new ArrayList<>();
        for (boolean more = refusal == null; more; ) {
          more = hive.getResults(rows);
        }
        System.out.println(refusal == null ? "ROWS " + String.join("|", rows) : "ERROR " + refusal);
      } catch (Exception error) {
        System.out.println("ERROR " + error);
      }
    }
    System.exit(0);
  }
}
