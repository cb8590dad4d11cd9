import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A name node and a data node on loopback, in the given folder. The file "port" appears there once they serve. */
public class MiniHdfs {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        settings.set("dfs.datanode.hostname", "127.0.0.1");
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, new File(arguments[0], "data")).build();
        cluster.waitActive();
        Path written = Files.writeString(Path.of(arguments[0], "port.new"), "" + cluster.getNameNodePort());
        Files.move(written, Path.of(arguments[0], "port"));
        Thread.currentThread().join();
    }
}
