import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;
import org.apache.hudi.sink.compact.FlinkCompactionConfig;
import org.apache.hudi.sink.compact.HoodieFlinkCompactor;

/** Runs each line of stdin in Flink, inside this process. Prints a "ROW" for each row, and then "DONE" or "ERROR". */
public class Statements {
  public static void main(String[] arguments) throws Exception {
    Configuration configuration = new Configuration();
    for (String part : new String[] {"jobmanager", "taskmanager"}) {
      configuration.setString(part + ".bind-host", "127.0.0.1");
    }
    for (String key : new String[] {"jobmanager.rpc.address", "taskmanager.host", "rest.address", "rest.bind-address"}) {
      configuration.setString(key, "127.0.0.1");
    }
    configuration.setString("parallelism.default", "1");
    // It would drop the delete of a row that this job has not seen.
    configuration.setString("table.exec.sink.upsert-materialize", "NONE");
    configuration.setString("restart-strategy", "none");
    TableEnvironment flink = TableEnvironment.create(configuration);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String statement; (statement = input.readLine()) != null; ) {
      try {
        if (statement.startsWith("select ")) {
          flink.executeSql(statement).collect().forEachRemaining(Statements::print);
        } else if (statement.startsWith("first ")) {
          String[] parts = statement.split(" ", 3);
          try (CloseableIterator<Row> endless = flink.executeSql(parts[2]).collect()) {
            for (int left = Integer.parseInt(parts[1]); left > 0; left--) {
              print(endless.next());
            }
          }
        } else if (statement.startsWith("compact ")) {
          compact(statement.substring("compact ".length()));
        } else {
          flink.executeSql(statement).await();
        }
        System.out.println("DONE");
      } catch (Exception error) {
        error.printStackTrace();
        System.out.println("ERROR");
      }
    }
    System.exit(0);
  }

  /** Executes the table's pending compaction. */
  static void compact(String path) throws Exception {
    FlinkCompactionConfig job = new FlinkCompactionConfig();
    job.path = path;
    Configuration options = FlinkCompactionConfig.toFlinkConfig(job);
    options.setString("hoodie.embed.timeline.server", "false");
    new HoodieFlinkCompactor(new HoodieFlinkCompactor.AsyncCompactionService(job, options)).start(false);
  }

  static void print(Row row) {
    StringJoiner line = new StringJoiner("\t").add("ROW").add(row.getKind().shortString());
    for (int column = 0; column < row.getArity(); column++) {
      line.add(String.valueOf(row.getField(column)));
    }
    System.out.println(line);
  }
}
