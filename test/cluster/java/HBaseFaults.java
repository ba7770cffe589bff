import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.coprocessor.ObserverContext;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessor;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessorEnvironment;
import org.apache.hadoop.hbase.coprocessor.RegionObserver;
import org.apache.hadoop.hbase.ipc.RpcServer;
import org.apache.hadoop.hbase.ipc.ServerCall;
import org.apache.hadoop.hbase.master.HMaster;
import org.apache.hadoop.hbase.regionserver.MiniBatchOperationInProgress;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.EnvironmentEdgeManager;
import org.apache.hadoop.hbase.wal.WALEdit;

/**
 * A toll on clients' scans of hbase:meta and on batches written to user tables. Each adds a byte to
 * the file TABLE.tally, and waits for the milliseconds in TABLE.delay. A put can also ask
 * for a fault in its column d:fault. hbase.go is the other end.
 */
public final class HBaseFaults implements RegionCoprocessor, RegionObserver {
    private static final String SERVER_USER = "hbase";
    private static final byte[] FAULT_FAMILY = Bytes.toBytes("d");
    private static final byte[] FAULT_QUALIFIER = Bytes.toBytes("fault");
    private static final Set<String> STALLED = ConcurrentHashMap.newKeySet();

    /** Starts the cluster with its clock ahead by the milliseconds in the property sluice.clock.ahead. */
    public static void main(String[] args) {
        long ahead = Long.getLong("sluice.clock.ahead");
        EnvironmentEdgeManager.injectEdge(() -> System.currentTimeMillis() + ahead);
        HMaster.main(args);
    }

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

    @Override
    public void prePut(ObserverContext<RegionCoprocessorEnvironment> context, Put put, WALEdit edit) throws IOException {
        String[] fault = faultOf(put);
        if (fault[0].equals("before")) {
            throw exception(fault[1]);
        }
        if (!fault[0].equals("stall") && !fault[0].equals("hangup")) {
            return;
        }
        var table = context.getEnvironment().getRegionInfo().getTable();
        if (STALLED.add(table + " " + Bytes.toStringBinary(put.getRow()) + " " + String.join(" ", fault))) {
            if (fault[0].equals("hangup")) {
                hangUp();
            }
            sleep(fault[1]);
        }
    }

    @Override
    public void postPut(ObserverContext<RegionCoprocessorEnvironment> context, Put put, WALEdit edit) throws IOException {
        String[] fault = faultOf(put);
        if (fault[0].equals("after")) {
            throw exception(fault[1]);
        }
    }

    private static String[] faultOf(Put put) {
        for (Cell cell : put.getFamilyCellMap().getOrDefault(FAULT_FAMILY, List.of())) {
            if (CellUtil.matchingQualifier(cell, FAULT_QUALIFIER)) {
                return Bytes.toString(CellUtil.cloneValue(cell)).split(" ");
            }
        }
        return new String[] {""};
    }

    private static IOException exception(String className) {
        try {
            return (IOException) Class.forName(className).getConstructor(String.class).newInstance("as the put asked");
        } catch (ReflectiveOperationException e) {
            return new IOException(e);
        }
    }

    private static void hangUp() throws IOException {
        try {
            var connection = ServerCall.class.getDeclaredField("connection");
            connection.setAccessible(true);
            ((Closeable) connection.get(RpcServer.getCurrentCall().orElseThrow())).close();
        } catch (ReflectiveOperationException e) {
            throw new IOException(e);
        }
    }

    private static void toll(RegionCoprocessorEnvironment region) throws IOException {
        Path dir = Path.of(region.getConfiguration().get("sluice.faults.dir"));
        String table = region.getRegionInfo().getTable().getNameAsString();
        Files.write(dir.resolve(table + ".tally"), new byte[1], CREATE, APPEND);
        Path delay = dir.resolve(table + ".delay");
        if (Files.exists(delay)) {
            sleep(Files.readString(delay));
        }
    }

    private static void sleep(String millis) throws InterruptedIOException {
        try {
            Thread.sleep(Long.parseLong(millis));
        } catch (InterruptedException e) {
            throw new InterruptedIOException();
        }
    }
}
