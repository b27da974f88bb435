/* The timed loops whose steps are too short for Python's overhead, and the machine's own limits
 * that they are held against. loops.py is the only caller. Every time is in seconds. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <upwell.h>

enum { MAX_THREADS = 64 };

/* The least is to sync a file's bytes and then its folder. Upwell also syncs the file once it has
 * its name, since the name changes its count of links. */
typedef enum syncs { NO_SYNCS, LEAST_SYNCS, UPWELLS_SYNCS } syncs;

UPW_API uint64_t bench_read(const unsigned char *bytes, size_t size);
UPW_CALL bench_publish(int folder, const char *name, const void *bytes, size_t size, syncs wanted,
                       double *seconds, upw_error *err);
UPW_CALL bench_upserts(upw_table *table, upw_batch *const *batches, size_t count, size_t threads,
                       double *seconds, upw_error *err);
UPW_CALL bench_search(upw_table *table, const upw_query *query, int64_t *keys, upw_error *err);
UPW_CALL bench_searches(upw_table *table, const upw_query *const *queries, size_t count,
                        int64_t *keys, double *seconds, upw_error *err);

UPW_CALL bench_gets(upw_table *table, const int64_t *keys, size_t count, int64_t *sum,
                    upw_error *err);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static upw_status system_failure(upw_error *err, const char *what, int number) {
    snprintf(err->message, sizeof err->message, "%s: %s", what, strerror(number));
    return err->code = UPW_IO;
}

/* Brings every cache line of the bytes into the core. It reads four parts of them side by side,
 * which keeps more loads in flight than one stream does. */
uint64_t bench_read(const unsigned char *bytes, size_t size) {
    enum { LINE = 64, STREAMS = 4 };
    size_t part = size / STREAMS / LINE * LINE;
    uint64_t sum = 0;
    for (size_t at = 0; at < part; at += LINE)
        for (size_t stream = 0; stream < STREAMS; stream++) sum += bytes[stream * part + at];
    for (size_t at = STREAMS * part; at < size; at += LINE) sum += bytes[at];
    return sum;
}

/* Makes a new file appear whole and, with syncs, survive power loss. */
upw_status bench_publish(int folder, const char *name, const void *bytes, size_t size, syncs wanted,
                         double *seconds, upw_error *err) {
    double start = now();
    int file = openat(folder, ".", O_TMPFILE | O_WRONLY, 0644);
    if (file < 0) return system_failure(err, "O_TMPFILE", errno);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool done =
        write(file, bytes, size) == (ssize_t)size && (wanted == NO_SYNCS || fdatasync(file) == 0) &&
        linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) == 0 &&
        (wanted != UPWELLS_SYNCS || fsync(file) == 0) && (wanted == NO_SYNCS || fsync(folder) == 0);
    upw_status status = done ? UPW_OK : system_failure(err, name, errno);
    close(file);
    *seconds = now() - start;
    return status;
}

typedef struct writer {
    pthread_t thread;
    upw_table *table;
    upw_batch *const *batches;
    double *seconds;
    size_t first, step, count;
    upw_status status;
    upw_error error;
} writer;

static void *write_share(void *context) {
    writer *w = context;
    for (size_t i = w->first; i < w->count && w->status == UPW_OK; i += w->step) {
        double start = now();
        w->status = upw_upsert(w->table, w->batches[i], NULL, NULL, &w->error);
        w->seconds[i] = now() - start;
    }
    return NULL;
}

/* Deals the batches out to the threads, of which the caller's is one, and times each upsert. */
upw_status bench_upserts(upw_table *table, upw_batch *const *batches, size_t count, size_t threads,
                         double *seconds, upw_error *err) {
    if (threads == 0 || threads > MAX_THREADS) return system_failure(err, "threads", EINVAL);
    writer writers[MAX_THREADS];
    for (size_t i = 0; i < threads; i++)
        writers[i] = (writer){.table = table,
                              .batches = batches,
                              .seconds = seconds,
                              .first = i,
                              .step = threads,
                              .count = count};
    size_t started = 1;
    while (started < threads &&
           pthread_create(&writers[started].thread, NULL, write_share, &writers[started]) == 0)
        started++;
    write_share(&writers[0]);
    for (size_t i = 1; i < started; i++) pthread_join(writers[i].thread, NULL);
    for (size_t i = 0; i < started; i++) {
        if (writers[i].status != UPW_OK) {
            *err = writers[i].error;
            return writers[i].status;
        }
    }
    return started == threads ? UPW_OK : system_failure(err, "pthread_create", EAGAIN);
}

/* Runs a query whose first column is an integer key. */
upw_status bench_search(upw_table *table, const upw_query *query, int64_t *keys, upw_error *err) {
    upw_cursor *cursor = NULL;
    upw_batch *hits = NULL;
    upw_status status = upw_run(table, query, &cursor, err);
    if (status == UPW_OK) status = upw_cursor_collect(cursor, &hits, err);
    if (status == UPW_OK)
        for (size_t row = 0; row < upw_batch_rows(hits) && row < query->limit; row++)
            keys[row] = upw_array_value(upw_batch_column(hits, 0), row).as.integer;
    upw_batch_free(hits);
    upw_cursor_free(cursor);
    return status;
}

/* Runs and times each query. `keys` has room for each query's limit, end to end. */
upw_status bench_searches(upw_table *table, const upw_query *const *queries, size_t count,
                          int64_t *keys, double *seconds, upw_error *err) {
    upw_status status = UPW_OK;
    for (size_t i = 0; i < count && status == UPW_OK; i++) {
        double start = now();
        status = bench_search(table, queries[i], keys, err);
        seconds[i] = now() - start;
        keys += queries[i]->limit;
    }
    return status;
}

/* Looks up whole rows, and adds up the keys that they hold. */
upw_status bench_gets(upw_table *table, const int64_t *keys, size_t count, int64_t *sum,
                      upw_error *err) {
    *sum = 0;
    for (size_t i = 0; i < count; i++) {
        upw_value key = upw_int(keys[i]);
        upw_batch *row;
        upw_status status = upw_get(table, &key, 1, NULL, &row, NULL, err);
        if (status != UPW_OK) return status;
        if (row) *sum += upw_array_value(upw_batch_column(row, 0), 0).as.integer;
        upw_batch_free(row);
    }
    return UPW_OK;
}
