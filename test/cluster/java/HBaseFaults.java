import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.coprocessor.ObserverContext;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessor;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessorEnvironment;
import org.apache.hadoop.hbase.coprocessor.RegionObserver;
import org.apache.hadoop.hbase.ipc.RpcServer;
import org.apache.hadoop.hbase.regionserver.MiniBatchOperationInProgress;

/**
 * A toll on clients' scans of hbase:meta and on batches written to user tables. Each adds a byte to
 * the file TABLE.tally, and waits for the milliseconds in TABLE.delay. hbase.go is the other end.
 */
public final class HBaseFaults implements RegionCoprocessor, RegionObserver {
    private static final String SERVER_USER = "hbase";

    @Override
    public Optional<RegionObserver> getRegionObserver() {
        return Optional.of(this);
    }

    @Override
    public void preScannerOpen(ObserverContext<RegionCoprocessorEnvironment> context, Scan scan) throws IOException {
        boolean byClient = !RpcServer.getRequestUserName().orElse(SERVER_USER).equals(SERVER_USER);
        if (byClient && context.getEnvironment().getRegionInfo().isMetaRegion()) {
            toll(context.getEnvironment());
        }
    }

    @Override
    public void postBatchMutateIndispensably(ObserverContext<RegionCoprocessorEnvironment> context,
            MiniBatchOperationInProgress<Mutation> batch, boolean committed) throws IOException {
        if (committed && !context.getEnvironment().getRegionInfo().getTable().isSystemTable()) {
            toll(context.getEnvironment());
        }
    }

    private static void toll(RegionCoprocessorEnvironment region) throws IOException {
        Path dir = Path.of(region.getConfiguration().get("sluice.faults.dir"));
        String table = region.getRegionInfo().getTable().getNameAsString();
        Files.write(dir.resolve(table + ".tally"), new byte[1], CREATE, APPEND);
        Path delay = dir.resolve(table + ".delay");
        if (Files.exists(delay)) {
            try {
                Thread.sleep(Long.parseLong(Files.readString(delay)));
            } catch (InterruptedException e) {
                throw new InterruptedIOException();
            }
        }
    }
}
