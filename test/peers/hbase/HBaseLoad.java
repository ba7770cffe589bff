import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import com.sun.management.OperatingSystemMXBean;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * The official client's side of the benchmark. The arguments are the table, its rows, the size of a
 * value, the callers of a round of gets and the keys in each call. For each line "put N" or "get N"
 * it does that many operations, and prints the nanoseconds that passed and those of CPU.
 */
public final class HBaseLoad {
    private static final byte[] FAMILY = {'d'}, QUALIFIER = {'v'};

    private final Connection connection = ConnectionFactory.createConnection();
    private final TableName table;
    private final byte[][] rows;
    private final byte[] value;
    private final int callers, keysPerCall;
    private final ExecutorService pool;

    private HBaseLoad(String[] args) throws IOException {
        table = TableName.valueOf(args[0]);
        rows = new byte[Integer.parseInt(args[1])][];
        for (int i = 0; i < rows.length; i++) {
            rows[i] = Bytes.toBytes(String.format("%08d", i));
        }
        value = new byte[Integer.parseInt(args[2])];
        callers = Integer.parseInt(args[3]);
        keysPerCall = Integer.parseInt(args[4]);
        pool = Executors.newFixedThreadPool(callers);
    }

    public static void main(String[] args) throws Exception {
        var load = new HBaseLoad(args);
        var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        var in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null;) {
            int count = Integer.parseInt(line.split(" ")[1]);
            long began = System.nanoTime(), cpu = system.getProcessCpuTime();
            if (line.startsWith("put")) {
                load.put(count);
            } else {
                load.get(count);
            }
            System.out.println((System.nanoTime() - began) + " " + (system.getProcessCpuTime() - cpu));
        }
        System.exit(0);
    }

    private byte[] anyRow() {
        return rows[ThreadLocalRandom.current().nextInt(rows.length)];
    }

    private void put(int count) throws IOException {
        try (var mutator = connection.getBufferedMutator(table)) {
            for (int i = 0; i < count; i++) {
                mutator.mutate(new Put(anyRow()).addColumn(FAMILY, QUALIFIER, value));
            }
        }
    }

    private void get(int count) throws Exception {
        List<Callable<Void>> calls = new ArrayList<>();
        for (int i = 0; i < count / keysPerCall; i++) {
            calls.add(this::multiGet);
        }
        for (var call : pool.invokeAll(calls)) {
            call.get();
        }
    }

    private Void multiGet() throws IOException {
        List<Get> gets = new ArrayList<>(keysPerCall);
        for (int i = 0; i < keysPerCall; i++) {
            gets.add(new Get(anyRow()));
        }
        try (var reader = connection.getTable(table)) {
            for (Result result : reader.get(gets)) {
                if (result.getValue(FAMILY, QUALIFIER).length != value.length) {
                    throw new IOException("a value has the wrong size");
                }
            }
        }
        return null;
    }
}
