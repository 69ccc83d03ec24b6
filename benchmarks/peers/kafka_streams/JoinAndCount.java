import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * Kafka Streams: a windowed stream-stream join on RocksDB stores, then a count.
 *
 * <p>The command line and the report are those of job.py.
 */
public final class JoinAndCount {
    private static final String COUNTS = "counts";
    private static final ObjectMapper JSON =
            new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

    record Prediction(String prediction) {}

    record Label(String label) {}

    record Clocks(long wallNs, long cpuNs) {
        static Clocks now() {
            Duration cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
            return new Clocks(System.nanoTime(), cpu.toNanos());
        }
    }

    /** Times the first record to the last. Only the one stream thread writes to it. */
    static final class Stopwatch {
        final Map<String, Long> records = new HashMap<>();
        final CompletableFuture<Clocks> stopped = new CompletableFuture<>();
        Clocks started;
        private long remaining;

        Stopwatch(long events) {
            remaining = events;
        }

        void processed(String topic) {
            if (started == null) {
                started = Clocks.now();
            }
            records.merge(topic, 1L, Long::sum);
            if (--remaining == 0) {
                stopped.complete(Clocks.now());
            }
        }
    }

    /** Counts within each partition; groupBy would send every pair through another topic. */
    static final class Count implements Processor<byte[], String, Void, Void> {
        private KeyValueStore<String, Long> counts;

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            counts = context.getStateStore(COUNTS);
        }

        @Override
        public void process(Record<byte[], String> pair) {
            Long count = counts.get(pair.value());
            counts.put(pair.value(), count == null ? 1 : count + 1);
        }
    }

    /** The shared block cache and the write buffers that Quix Streams has by default. */
    public static final class LargerBuffers implements RocksDBConfigSetter {
        private static final Cache CACHE = new LRUCache(1L << 30);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            var table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(CACHE));
            options.setWriteBufferSize(64L << 20);
        }

        @Override
        public void close(String store, Options options) {}
    }

    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[5]);
        settings.put("state.dir", args[6]);
        settings.put("num.stream.threads", 1);
        settings.put("enable.metrics.push", false);
        settings.put("rocksdb.config.setter", LargerBuffers.class);
        settings.put("consumer.isolation.level", "read_committed");
        settings.put("consumer.fetch.max.wait.ms", 50);

        var stopwatch = new Stopwatch(Long.parseLong(args[3]));
        var horizon = Duration.ofMillis(Long.parseLong(args[4]));
        try (var streams =
                new KafkaStreams(topology(args[1], args[2], horizon, stopwatch), settings)) {
            streams.setUncaughtExceptionHandler(error -> {
                stopwatch.stopped.completeExceptionally(error);
                return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
            });
            streams.start();
            Clocks stopped = stopwatch.stopped.get();
            JSON.writeValue(Path.of(args[7]).toFile(), Map.of(
                    "elapsed_s", (stopped.wallNs() - stopwatch.started.wallNs()) / 1e9,
                    "cpu_s", (stopped.cpuNs() - stopwatch.started.cpuNs()) / 1e9,
                    "peak_rss_bytes", peakRssBytes(),
                    "records", stopwatch.records,
                    "confusion", confusion(streams)));
        }
    }

    private static Topology topology(
            String predictionsTopic, String labelsTopic, Duration horizon, Stopwatch stopwatch) {
        var builder = new StreamsBuilder();
        var bytes = Consumed.with(Serdes.ByteArray(), Serdes.ByteArray());
        KStream<byte[], byte[]> predictions = builder.stream(predictionsTopic, bytes);
        KStream<byte[], byte[]> labels = builder.stream(labelsTopic, bytes);
        builder.addStateStore(Stores
                .keyValueStoreBuilder(
                        Stores.persistentKeyValueStore(COUNTS), Serdes.String(), Serdes.Long())
                .withCachingEnabled()
                .withLoggingDisabled());

        // Only the class goes into the stores: the id is the key, and the time is the record's.
        ObjectReader asLabel = JSON.readerFor(Label.class);
        ObjectReader asPrediction = JSON.readerFor(Prediction.class);
        labels.mapValues(value -> JoinAndCount.<Label>parse(asLabel, value).label())
                .join(
                        predictions.mapValues(value ->
                                JoinAndCount.<Prediction>parse(asPrediction, value).prediction()),
                        (label, prediction) -> label + "\t" + prediction,
                        JoinWindows.ofTimeDifferenceAndGrace(horizon, Duration.ofMinutes(1)),
                        StreamJoined.with(Serdes.ByteArray(), Serdes.String(), Serdes.String())
                                .withLoggingDisabled())
                .process(Count::new, COUNTS);

        // Branches run in the order they were added, so these see a record once it is counted.
        predictions.foreach((key, value) -> stopwatch.processed(predictionsTopic));
        labels.foreach((key, value) -> stopwatch.processed(labelsTopic));
        return builder.build();
    }

    private static <T> T parse(ObjectReader reader, byte[] value) {
        try {
            return reader.readValue(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Rows of true class, predicted class and count, summed over the partitions. */
    private static List<List<Object>> confusion(KafkaStreams streams) {
        var query = StoreQueryParameters.fromNameAndType(
                COUNTS, QueryableStoreTypes.<String, Long>keyValueStore());
        var totals = new HashMap<String, Long>();
        try (var cells = streams.store(query).all()) {
            cells.forEachRemaining(cell -> totals.merge(cell.key, cell.value, Long::sum));
        }
        var rows = new ArrayList<List<Object>>();
        totals.forEach((cell, count) -> {
            String[] classes = cell.split("\t");
            rows.add(List.of(classes[0], classes[1], count));
        });
        return rows;
    }

    private static long peakRssBytes() throws IOException {
        String line = Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(candidate -> candidate.startsWith("VmHWM:"))
                .findFirst()
                .orElseThrow();
        return Long.parseLong(line.replaceAll("\\D", "")) * 1024;
    }
}
