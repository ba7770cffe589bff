import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.jar.JarFile;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.quotas.QuotaSettingsFactory;
import org.apache.hadoop.hbase.quotas.ThrottleType;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Lets Go tests see and change a cluster through the official client. It answers commands until its
 * input ends, since starting takes seconds. hbase_witness.go is the other end.
 *
 * <p>A command is a count and as many byte strings. An answer is two: a failure, or nothing, and the output.
 */
public final class HBaseWitness {
    private final Connection connection;
    private final Admin admin;

    private HBaseWitness(Connection connection) throws IOException {
        this.connection = connection;
        this.admin = connection.getAdmin();
    }

    public static void main(String[] args) throws IOException {
        var config = HBaseConfiguration.create();
        config.setInt("hbase.client.pause", 20);
        config.setInt("hbase.client.retries.number", 30);
        var witness = new HBaseWitness(ConnectionFactory.createConnection(config));
        var in = new DataInputStream(new BufferedInputStream(System.in));
        var out = new DataOutputStream(System.out);
        while (true) {
            List<byte[]> command = new ArrayList<>();
            for (int count = in.readInt(); count > 0; count--) {
                command.add(in.readNBytes(in.readInt()));
            }
            var output = new ByteArrayOutputStream();
            String failure = "";
            try {
                witness.run(Bytes.toString(command.get(0)), command.subList(1, command.size()), new DataOutputStream(output));
            } catch (Exception e) {
                failure = e.toString();
            }
            write(out, Bytes.toBytes(failure), output.toByteArray());
            out.flush();
        }
    }

    private void run(String verb, List<byte[]> args, DataOutputStream out) throws Exception {
        byte[] subject = args.get(0);
        switch (verb) {
            case "read" -> read(TableName.valueOf(subject), new Scan(), out);
            case "history" -> read(TableName.valueOf(subject), new Scan().setRaw(true).readAllVersions(), out);
            case "write" -> put(TableName.valueOf(subject), args.subList(1, args.size()));
            case "delete" -> mutate(TableName.valueOf(subject), new Delete(args.get(1)));
            case "increment" -> mutate(TableName.valueOf(subject),
                    new Increment(args.get(1)).addColumn(args.get(2), args.get(3), Long.parseLong(Bytes.toString(args.get(4)))));
            case "add-family" -> admin.addColumnFamily(TableName.valueOf(subject), ColumnFamilyDescriptorBuilder.of(args.get(1)));
            case "drop-family" -> admin.deleteColumnFamily(TableName.valueOf(subject), args.get(1));
            case "exceptions" -> exceptions(Class.forName(Bytes.toString(subject)), out);
            case "encode" -> write(out, encode(Bytes.toString(subject), Bytes.toString(args.get(1))));
            case "regions" -> regions(TableName.valueOf(subject), out);
            case "move" -> admin.move(subject, server(args.get(1)));
            case "split" -> admin.splitRegionAsync(subject, args.get(1)).get();
            case "merge" -> admin.mergeRegionsAsync(args.toArray(byte[][]::new), false).get();
            case "stop" -> admin.stopRegionServer(Bytes.toString(subject));
            case "namespace" -> admin.createNamespace(NamespaceDescriptor.create(Bytes.toString(subject)).build());
            case "disable" -> admin.disableTable(TableName.valueOf(subject));
            case "enable" -> admin.enableTable(TableName.valueOf(subject));
            case "truncate" -> admin.truncateTable(TableName.valueOf(subject), true);
            case "throttle" -> admin.setQuota(QuotaSettingsFactory.throttleTable(TableName.valueOf(subject),
                    ThrottleType.WRITE_NUMBER, Long.parseLong(Bytes.toString(args.get(1))), TimeUnit.SECONDS));
            default -> throw new IllegalArgumentException("unknown command " + verb);
        }
    }

    private void read(TableName name, Scan scan, DataOutputStream out) throws IOException {
        // With what it has cached, this client can follow two servers' hints in a circle for ever.
        connection.clearRegionLocationCache();
        try (var table = connection.getTable(name); var rows = table.getScanner(scan)) {
            for (Result row : rows) {
                for (Cell cell : row.rawCells()) {
                    write(out, CellUtil.cloneRow(cell), CellUtil.cloneFamily(cell), CellUtil.cloneQualifier(cell), CellUtil.cloneValue(cell));
                    out.writeLong(cell.getTimestamp());
                    out.writeInt(CellUtil.isDelete(cell) ? 1 : 0);
                }
            }
        }
    }

    /** Takes the row, family, qualifier and value of one cell after another. */
    private void put(TableName name, List<byte[]> parts) throws IOException {
        List<Put> puts = new ArrayList<>();
        for (var part = parts.iterator(); part.hasNext();) {
            puts.add(new Put(part.next()).addColumn(part.next(), part.next(), part.next()));
        }
        try (var table = connection.getTable(name)) {
            table.put(puts);
        }
    }

    private void mutate(TableName name, Row mutation) throws IOException, InterruptedException {
        try (var table = connection.getTable(name)) {
            table.batch(List.of(mutation), new Object[1]);
        }
    }

    /** Lists the exceptions in HBase's own jars, each with whether it is a kind of the ancestor. */
    private static void exceptions(Class<?> ancestor, DataOutputStream out) throws IOException, ClassNotFoundException {
        for (String path : System.getProperty("java.class.path").split(File.pathSeparator)) {
            if (!new File(path).getName().matches("hbase-.*\\.jar")) {
                continue;
            }
            try (var jar = new JarFile(path)) {
                for (var entry : Collections.list(jar.entries())) {
                    if (entry.getName().matches("org/apache/hadoop/hbase/.*Exception\\.class")) {
                        String name = entry.getName().replace(".class", "").replace('/', '.');
                        write(out, Bytes.toBytes(name));
                        out.writeInt(ancestor.isAssignableFrom(Class.forName(name, false, ancestor.getClassLoader())) ? 1 : 0);
                    }
                }
            }
        }
    }

    private static byte[] encode(String type, String text) {
        return switch (type) {
            case "boolean" -> Bytes.toBytes(Boolean.parseBoolean(text));
            case "short" -> Bytes.toBytes(Short.parseShort(text));
            case "int" -> Bytes.toBytes(Integer.parseInt(text));
            case "long" -> Bytes.toBytes(Long.parseLong(text));
            case "float" -> Bytes.toBytes(Float.parseFloat(text));
            case "double" -> Bytes.toBytes(Double.parseDouble(text));
            case "BigDecimal" -> Bytes.toBytes(new BigDecimal(text));
            case "String" -> Bytes.toBytes(text);
            default -> throw new IllegalArgumentException("unknown type " + type);
        };
    }

    private void regions(TableName name, DataOutputStream out) throws IOException {
        try (var locator = connection.getRegionLocator(name)) {
            locator.clearRegionLocationCache();
            for (HRegionLocation at : locator.getAllRegionLocations()) {
                String server = at.getServerName() == null ? "" : at.getHostnamePort();
                write(out, at.getRegion().getEncodedNameAsBytes(), at.getRegion().getStartKey(), Bytes.toBytes(server));
            }
        }
    }

    private ServerName server(byte[] address) throws IOException {
        return admin.getRegionServers().stream()
                .filter(server -> server.getAddress().toString().equals(Bytes.toString(address)))
                .findFirst().orElseThrow();
    }

    private static void write(DataOutputStream out, byte[]... strings) throws IOException {
        for (byte[] string : strings) {
            out.writeInt(string.length);
            out.write(string);
        }
    }
}
