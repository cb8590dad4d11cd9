import java.io.IOException;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/** The local disk, on which a chosen request, such as "create /t/p/f.parquet", fails or waits. */
public class FaultyDisk extends RawLocalFileSystem {
  private static final List<Trap> TRAPS = new CopyOnWriteArrayList<>();

  /** Springs once, when each of its patterns in turn has been found in a request. */
  public static class Trap {
    private final Queue<String> patterns;
    private final boolean fails;
    private final Semaphore released = new Semaphore(0);
    private volatile boolean hasSprung;

    public Trap(List<String> patterns, boolean fails) {
      this.patterns = new ArrayDeque<>(patterns);
      this.fails = fails;
      TRAPS.add(this);
    }

    public boolean hasSprung() {
      return hasSprung;
    }

    public void release() {
      TRAPS.remove(this);
      released.release();
    }

    private synchronized boolean springsAt(String request) {
      if (hasSprung || !Pattern.compile(patterns.peek()).matcher(request).find()) {
        return false;
      }
      patterns.remove();
      hasSprung = patterns.isEmpty();
      return hasSprung;
    }
  }

  private static void pass(String verb, Path path) throws IOException {
    for (Trap trap : TRAPS) {
      if (trap.springsAt(verb + " " + path.toUri().getPath())) {
        if (trap.fails) {
          throw new IOException("A passing fault: cannot " + verb + " " + path);
        }
        trap.released.acquireUninterruptibly();
      }
    }
  }

  @Override
  public String getScheme() {
    return "file";
  }

  @Override
  public FSDataInputStream open(Path path, int buffer) throws IOException {
    pass("open", path);
    return super.open(path, buffer);
  }

  @Override
  public FSDataOutputStream create(Path path, boolean overwrites, int buffer, short copies, long block, Progressable progress)
      throws IOException {
    pass("create", path);
    return super.create(path, overwrites, buffer, copies, block, progress);
  }

  @Override
  public FSDataOutputStream create(Path path, FsPermission mode, boolean overwrites, int buffer, short copies, long block,
      Progressable progress) throws IOException {
    pass("create", path);
    return super.create(path, mode, overwrites, buffer, copies, block, progress);
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    pass("list", path);
    return super.listStatus(path);
  }

  @Override
  public boolean delete(Path path, boolean recursively) throws IOException {
    pass("delete", path);
    return super.delete(path, recursively);
  }
}
