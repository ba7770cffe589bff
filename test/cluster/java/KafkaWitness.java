import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Lets Go tests see a topic through the official client. The arguments are the command, the
 * seeds, and the topic. Standard input and output are binary; kafka_witness.go is the other end.
 */
public final class KafkaWitness {
    private static final int NULL_LENGTH = -1;
    private static final Duration STALL_LIMIT = Duration.ofMinutes(1);

    public static void main(String[] args) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        String command = args[0], seeds = args[1], topic = args[2];
        var stdout = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16);
        try (var out = new DataOutputStream(stdout)) {
            switch (command) {
                case "consume" -> consume(seeds, topic, "read_uncommitted", out);
                case "consume-committed" -> consume(seeds, topic, "read_committed", out);
                case "produce" -> produce(seeds, topic, ByteBuffer.wrap(System.in.readAllBytes()), out);
                default -> throw new IllegalArgumentException("unknown command " + command);
            }
        }
    }

    /** Writes every record below the end offsets that the topic has now. */
    private static void consume(String seeds, String topic, String isolation, DataOutputStream out) throws IOException {
        // The end offsets of a read_committed consumer would stop at the first open transaction.
        try (var all = consumer(seeds, "read_uncommitted"); var consumer = consumer(seeds, isolation)) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            if (partitions.isEmpty()) {
                throw new IllegalArgumentException("no such topic: " + topic);
            }
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            writeUpTo(all.endOffsets(partitions), consumer, out);
        }
    }

    private static KafkaConsumer<byte[], byte[]> consumer(String seeds, String isolation) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", seeds,
                "isolation.level", isolation,
                "allow.auto.create.topics", false,
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", 50,
                "max.poll.records", 10_000);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static void writeUpTo(
            Map<TopicPartition, Long> ends, KafkaConsumer<byte[], byte[]> consumer, DataOutputStream out)
            throws IOException {
        var unfinished = new HashMap<>(ends);
        Instant lastProgress = Instant.now();
        while (!unfinished.isEmpty()) {
            var polled = consumer.poll(Duration.ofMillis(100));
            for (TopicPartition partition : polled.partitions()) {
                long end = ends.get(partition);
                for (var record : polled.records(partition)) {
                    if (record.offset() < end) {
                        writeRecord(record, out);
                        lastProgress = Instant.now();
                    }
                }
            }
            unfinished.entrySet().removeIf(end -> consumer.position(end.getKey()) >= end.getValue());
            if (Instant.now().isAfter(lastProgress.plus(STALL_LIMIT))) {
                throw new IllegalStateException("stalled before the end offsets " + unfinished);
            }
        }
    }

    /** Sends a record for each key, and writes the partitions that the broker acknowledged. */
    private static void produce(String seeds, String topic, ByteBuffer keys, DataOutputStream out)
            throws IOException, ExecutionException, InterruptedException {
        Map<String, Object> config = Map.of("bootstrap.servers", seeds);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.partitionsFor(topic); // a missing topic times out once here, not once for each key
            List<Future<RecordMetadata>> acks = new ArrayList<>();
            while (keys.hasRemaining()) {
                acks.add(producer.send(new ProducerRecord<>(topic, readBytes(keys), new byte[0])));
            }
            for (var ack : acks) {
                out.writeInt(ack.get().partition());
            }
        }
    }

    private static void writeRecord(ConsumerRecord<byte[], byte[]> record, DataOutputStream out) throws IOException {
        out.writeInt(record.partition());
        out.writeLong(record.offset());
        out.writeLong(record.timestamp());
        writeBytes(record.key(), out);
        writeBytes(record.value(), out);
        Header[] headers = record.headers().toArray();
        out.writeInt(headers.length);
        for (Header header : headers) {
            writeBytes(header.key().getBytes(StandardCharsets.UTF_8), out);
            writeBytes(header.value(), out);
        }
    }

    private static void writeBytes(byte[] bytes, DataOutputStream out) throws IOException {
        if (bytes == null) {
            out.writeInt(NULL_LENGTH);
            return;
        }
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    private static byte[] readBytes(ByteBuffer in) {
        int length = in.getInt();
        if (length == NULL_LENGTH) {
            return null;
        }
        byte[] bytes = new byte[length];
        in.get(bytes);
        return bytes;
    }
}
