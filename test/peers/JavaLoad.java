import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * For each line "MILLISECONDS" that it reads, produces for so long and prints
 * the records, the wall time and the CPU time in nanoseconds. One JVM serves all rounds, so it stays warm.
 */
public class JavaLoad {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0], "linger.ms", 5, "batch.size", 256 << 10);
    Random random = new Random(1);
    byte[][] keys = new byte[1024][16];
    for (byte[] key : keys) {
      random.nextBytes(key);
    }
    byte[] value = new byte[100];
    AtomicLong stored = new AtomicLong();
    Callback count = (metadata, failure) -> {
      if (failure != null) {
        failure.printStackTrace();
        System.exit(1);
      }
      stored.incrementAndGet();
    };
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        long start = System.nanoTime(), cpu = cpuTime(), end = start + Long.parseLong(line) * 1_000_000;
        while (System.nanoTime() < end) {
          for (byte[] key : keys) {
            producer.send(new ProducerRecord<>(args[1], key, value), count);
          }
        }
        producer.flush();
        System.out.println(stored.getAndSet(0) + " " + (System.nanoTime() - start) + " " + (cpuTime() - cpu));
      }
    }
  }

  private static long cpuTime() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }
}
