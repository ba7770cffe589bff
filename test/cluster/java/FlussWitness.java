import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.management.ManagementFactory;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.apache.fluss.client.Connection;
import org.apache.fluss.client.ConnectionFactory;
import org.apache.fluss.client.admin.Admin;
import org.apache.fluss.client.admin.OffsetSpec;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.*;
import org.apache.fluss.row.*;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.fluss.types.*;

/** The Java half of FlussWitness in fluss_witness.go. It answers each line of JSON with one. */
public class FlussWitness {
    private static final HexFormat HEX = HexFormat.of();

    private final Connection connection;
    private final Admin admin;

    private FlussWitness(Configuration settings) {
        connection = ConnectionFactory.createConnection(settings);
        admin = connection.getAdmin();
    }

    /** The arguments are client settings, each as name=value. */
    public static void main(String[] args) throws Exception {
        var settings = new Configuration();
        for (String arg : args) {
            settings.setString(arg.split("=")[0], arg.split("=")[1]);
        }
        var witness = new FlussWitness(settings);
        var json = new ObjectMapper();
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = commands.readLine()) != null; ) {
            Map<String, Object> answer;
            try {
                answer = Map.of("Result", witness.run(json.readTree(line)));
            } catch (Exception e) {
                var trace = new StringWriter();
                e.printStackTrace(new PrintWriter(trace));
                answer = Map.of("Error", trace.toString());
            }
            System.out.write(json.writeValueAsBytes(answer));
            System.out.println();
        }
        System.exit(0);
    }

    private Object run(JsonNode command) throws Exception {
        var path = TablePath.of("fluss", command.get("Table").asText());
        List<String> names = strings(command.get("Names"));
        switch (command.get("Verb").asText()) {
            case "create" -> create(path, command.get("Definition"));
            case "awaitBuckets" -> endOffsets(path, null, admin.getTableInfo(path).get().getNumBuckets());
            case "drop" -> admin.dropTable(path, false).get();
            case "addColumn" -> admin.alterTable(path, List.of(TableChange.addColumn(
                    names.get(0), DataTypeParser.parse(names.get(1)), null, TableChange.ColumnPosition.last())), false).get();
            case "write" -> write(connection.getTable(path), command.get("Rows"));
            case "delete" -> delete(connection.getTable(path), command.get("Rows"));
            case "createPartition" -> admin.createPartition(path, new PartitionSpec(Map.of(names.get(0), names.get(1))), true).get();
            case "partitions" -> { return admin.listPartitionInfos(path).get().stream().map(PartitionInfo::getPartitionName).sorted().toList(); }
            case "zones" -> { return zones(names); }
            case "lookup" -> { return lookup(connection.getTable(path), command.get("Rows")); }
            case "prefixLookup" -> { return prefixLookup(connection.getTable(path), names, command.get("Rows")); }
            case "scan" -> { return scan(connection.getTable(path), names); }
            case "load" -> { return load(connection.getTable(path), command.get("Load")); }
            default -> throw new IllegalArgumentException(command.get("Verb").asText());
        }
        return Map.of();
    }

    private static List<String> strings(JsonNode array) {
        var list = new ArrayList<String>();
        array.forEach(element -> list.add(element.asText()));
        return list;
    }

    private void create(TablePath path, JsonNode definition) throws Exception {
        var schema = Schema.newBuilder();
        definition.get("Columns").forEach(c -> schema.column(c.get("Name").asText(), DataTypeParser.parse(c.get("Type").asText())));
        if (!definition.get("PrimaryKey").isEmpty()) {
            schema.primaryKey(strings(definition.get("PrimaryKey")));
        }
        strings(definition.get("AutoIncrement")).forEach(schema::enableAutoIncrement);
        var table = TableDescriptor.builder().schema(schema.build())
                .distributedBy(definition.get("Buckets").asInt(), strings(definition.get("BucketKey")))
                .partitionedBy(strings(definition.get("PartitionKey")));
        definition.get("Properties").fields().forEachRemaining(p -> table.property(p.getKey(), p.getValue().asText()));
        admin.createTable(path, table.build(), false).get();
    }

    /** Waits for buckets that are being opened or moved. */
    private Map<Integer, Long> endOffsets(TablePath path, String partition, int count) throws Exception {
        var buckets = IntStream.range(0, count).boxed().toList();
        var latest = new OffsetSpec.LatestSpec();
        for (var giveUp = Instant.now().plusSeconds(90); ; Thread.sleep(20)) {
            try {
                return (partition == null ? admin.listOffsets(path, buckets, latest) : admin.listOffsets(path, partition, buckets, latest))
                        .all().get();
            } catch (ExecutionException | RuntimeException e) {
                if (Instant.now().isAfter(giveUp)) {
                    throw e;
                }
            }
        }
    }

    private record Writer(Function<InternalRow, CompletableFuture<?>> write, Runnable flush) {
        static Writer of(Table table) {
            if (table.getTableInfo().hasPrimaryKey()) {
                var upserts = table.newUpsert().createWriter();
                return new Writer(upserts::upsert, upserts::flush);
            }
            var appends = table.newAppend().createWriter();
            return new Writer(appends::append, appends::flush);
        }
    }

    private static void write(Table table, JsonNode rows) {
        var writer = Writer.of(table);
        var written = new ArrayList<CompletableFuture<?>>();
        rows.forEach(row -> written.add(writer.write.apply((InternalRow) parse(row, table.getTableInfo().getRowType()))));
        writer.flush.run();
        written.forEach(CompletableFuture::join);
    }

    private static void delete(Table table, JsonNode rows) {
        var upserts = table.newUpsert().createWriter();
        rows.forEach(row -> upserts.delete((InternalRow) parse(row, table.getTableInfo().getRowType())).join());
    }

    private static Map<String, Integer> zones(List<String> ids) {
        Arrays.stream(TimeZone.getAvailableIDs()).filter(id -> !id.contains("/") || id.startsWith("SystemV/")).forEach(ids::add);
        long at = Instant.parse("2020-07-01T00:00:00Z").toEpochMilli();
        var offsets = new TreeMap<String, Integer>();
        ids.forEach(id -> offsets.put(id, TimeZone.getTimeZone(id).getOffset(at) / 1000));
        return offsets;
    }

    private static List<Object> lookup(Table table, JsonNode keys) {
        RowType rowType = table.getTableInfo().getRowType();
        RowType keyType = rowType.project(table.getTableInfo().getPrimaryKeys());
        var lookuper = table.newLookup().createLookuper();
        var found = new ArrayList<CompletableFuture<Object>>();
        keys.forEach(key -> found.add(lookuper.lookup((InternalRow) parse(key, keyType)).thenApply(r -> show(r.getSingletonRow(), rowType))));
        return found.stream().map(CompletableFuture::join).toList();
    }

    private static List<List<Object>> prefixLookup(Table table, List<String> columns, JsonNode prefixes) {
        RowType rowType = table.getTableInfo().getRowType();
        var lookuper = table.newLookup().lookupBy(columns).createLookuper();
        var found = new ArrayList<CompletableFuture<List<Object>>>();
        prefixes.forEach(prefix -> found.add(lookuper.lookup((InternalRow) parse(prefix, rowType.project(columns)))
                .thenApply(r -> r.getRowList().stream().<Object>map(row -> show(row, rowType)).toList())));
        return found.stream().map(CompletableFuture::join).toList();
    }

    private List<Object> scan(Table table, List<String> columns) throws Exception {
        TableInfo info = table.getTableInfo();
        var partitions = new HashMap<Long, String>();
        if (info.isPartitioned()) {
            admin.listPartitionInfos(info.getTablePath()).get().forEach(p -> partitions.put(p.getPartitionId(), p.getPartitionName()));
        } else {
            partitions.put(null, null);
        }
        RowType rowType = columns.isEmpty() ? info.getRowType() : info.getRowType().project(columns);
        var changes = new ArrayList<Object>();
        try (var scanner = (columns.isEmpty() ? table.newScan() : table.newScan().project(columns)).createLogScanner()) {
            var ends = new HashMap<TableBucket, Long>();
            for (var partition : partitions.entrySet()) {
                endOffsets(info.getTablePath(), partition.getValue(), info.getNumBuckets()).forEach((bucket, end) -> {
                    if (end == 0) {
                        return;
                    }
                    ends.put(new TableBucket(info.getTableId(), partition.getKey(), bucket), end);
                    if (info.isPartitioned()) {
                        scanner.subscribe(partition.getKey(), bucket, 0);
                    } else {
                        scanner.subscribe(bucket, 0);
                    }
                });
            }
            for (var giveUp = Instant.now().plusSeconds(90); !ends.isEmpty(); ) {
                if (Instant.now().isAfter(giveUp)) {
                    throw new TimeoutException("these ends were not reached: " + ends);
                }
                var records = scanner.poll(Duration.ofMillis(50));
                for (TableBucket bucket : records.buckets()) {
                    for (var r : records.records(bucket)) {
                        changes.add(Map.of("Partition", Objects.toString(partitions.get(bucket.getPartitionId()), ""),
                                "Bucket", bucket.getBucket(), "Offset", r.logOffset(),
                                "Kind", r.getChangeType().shortString(), "Row", show(r.getRow(), rowType)));
                    }
                }
                ends.entrySet().removeIf(end -> Objects.requireNonNullElse(records.consumedUpToOffset(end.getKey()), 0L) >= end.getValue());
            }
        }
        return changes;
    }

    /** The client copies each row, so one serves for all, and only the client is measured. */
    private static Map<String, Long> load(Table table, JsonNode load) throws Exception {
        int records = load.get("Records").asInt();
        var random = new SplittableRandom();
        var values = new byte[Math.min(records, 1 << 16)][load.get("ValueBytes").asInt()];
        Arrays.stream(values).forEach(random::nextBytes);
        var key = ByteBuffer.allocate(16);
        var row = GenericRow.of(key.array(), null);
        var writer = Writer.of(table);
        var pending = new CountDownLatch(records);
        var failure = new AtomicReference<Throwable>();
        var system = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();

        long cpu = system.getProcessCpuTime(), start = System.nanoTime();
        for (int i = 0; i < records; i++) {
            key.putLong(0, random.nextLong()).putLong(8, random.nextLong());
            row.setField(1, values[i % values.length]);
            writer.write.apply(row).whenComplete((result, error) -> {
                if (error != null) {
                    failure.set(error);
                }
                pending.countDown();
            });
        }
        writer.flush.run();
        pending.await();
        if (failure.get() != null) {
            throw new ExecutionException(failure.get());
        }
        return Map.of("Elapsed", System.nanoTime() - start, "CPU", system.getProcessCpuTime() - cpu);
    }

    /** The reverse of show. */
    private static Object parse(JsonNode value, DataType type) {
        if (value.isNull()) {
            return null;
        }
        String text = value.asText();
        List<DataType> members = type.getChildren();
        Object[] items = IntStream.range(0, value.size()).mapToObj(i -> parse(value.get(i), members.get(i % members.size()))).toArray();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> Boolean.valueOf(text);
            case TINYINT -> Byte.valueOf(text);
            case SMALLINT -> Short.valueOf(text);
            case INTEGER, TIME_WITHOUT_TIME_ZONE -> Integer.valueOf(text);
            case BIGINT -> Long.valueOf(text);
            case FLOAT -> Float.intBitsToFloat(Integer.parseUnsignedInt(text));
            case DOUBLE -> Double.longBitsToDouble(Long.parseUnsignedLong(text));
            case CHAR, STRING -> BinaryString.fromBytes(HEX.parseHex(text));
            case BINARY, BYTES -> HEX.parseHex(text);
            case DECIMAL -> Decimal.fromBigDecimal(new BigDecimal(text), ((DecimalType) type).getPrecision(), ((DecimalType) type).getScale());
            case DATE -> (int) LocalDate.ofInstant(Instant.parse(text), ZoneOffset.UTC).toEpochDay();
            case TIMESTAMP_WITHOUT_TIME_ZONE -> TimestampNtz.fromLocalDateTime(LocalDateTime.ofInstant(Instant.parse(text), ZoneOffset.UTC));
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> TimestampLtz.fromInstant(Instant.parse(text));
            case ARRAY -> new GenericArray(items);
            case ROW -> GenericRow.of(items);
            case MAP -> {
                var map = new LinkedHashMap<>();
                for (int i = 0; i < items.length; i += 2) {
                    map.put(items[i], items[i + 1]);
                }
                yield new GenericMap(map);
            }
            default -> throw new IllegalArgumentException(type.toString());
        };
    }

    /** Gives a value the form that FlussRow in fluss_table.go describes. */
    private static Object show(Object value, DataType type) {
        if (value == null) {
            return null;
        }
        List<DataType> members = type.getChildren();
        return switch (type.getTypeRoot()) {
            case FLOAT -> Integer.toUnsignedString(Float.floatToRawIntBits((Float) value));
            case DOUBLE -> Long.toUnsignedString(Double.doubleToRawLongBits((Double) value));
            case CHAR, STRING -> HEX.formatHex(((BinaryString) value).toBytes());
            case BINARY, BYTES -> HEX.formatHex((byte[]) value);
            case DECIMAL -> ((Decimal) value).toBigDecimal().toPlainString();
            case DATE -> LocalDate.ofEpochDay((Integer) value).atStartOfDay().toInstant(ZoneOffset.UTC).toString();
            case TIMESTAMP_WITHOUT_TIME_ZONE -> ((TimestampNtz) value).toLocalDateTime().toInstant(ZoneOffset.UTC).toString();
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> ((TimestampLtz) value).toInstant().toString();
            case ARRAY -> list(((InternalArray) value).size(), i -> element((InternalArray) value, i, members.get(0)));
            case MAP -> {
                var map = (InternalMap) value;
                var entries = new TreeMap<String, Object>();
                for (int i = 0; i < map.size(); i++) {
                    entries.put((String) element(map.keyArray(), i, members.get(0)), element(map.valueArray(), i, members.get(1)));
                }
                yield entries.entrySet().stream().flatMap(e -> Arrays.asList(e.getKey(), e.getValue()).stream()).toList();
            }
            case ROW -> list(members.size(), i -> ((InternalRow) value).isNullAt(i) ? null
                    : show(InternalRow.createFieldGetter(members.get(i), i).getFieldOrNull((InternalRow) value), members.get(i)));
            default -> value.toString();
        };
    }

    private static Object element(InternalArray array, int i, DataType type) {
        return array.isNullAt(i) ? null : show(InternalArray.createElementGetter(type).getElementOrNull(array, i), type);
    }

    private static List<Object> list(int size, IntFunction<Object> item) {
        return IntStream.range(0, size).mapToObj(item).toList();
    }
}
