/* Overwrites a table at a steady pace beside searches, and calls no maintenance. The run is cut
 * into periods, of which the first warms up; nothing may have grown from the second to the last.
 * Then the writes stop, and the table must shrink to twice its rows' bytes by itself. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "articles.h"
#include "base/thread.h"
#include "gauges.h"

#define PATH "overwrites.lance"
#define MAX_GROWTH 1.25
#define MAX_SLOWING 1.5 /* Of CPU time, which other programs disturb through the caches. */
#define MAX_DISK_PER_LIVE_BYTE 2.0

enum {
    PERIODS = 5,
    BATCH_ROWS = 20,
    STEP = 7919,
    QUERIES_PER_SECOND = 20, /* For each handle. */
    MEMTABLE_BYTES = 8 << 20,
    RETENTION_SECONDS = 20,
    /* The memtable's age, the wait for a compaction, a merge, the retention and a clean-up. */
    SETTLING_SECONDS = 60 + 30 + 50 + RETENTION_SECONDS + 20,
};

typedef enum { MEMORY, ALLOCATED, DISK, FILES, HANDLES, GAUGES } gauge;
static const char *const gauge_names[GAUGES] = {"anonymous MiB", "allocated MiB", "disk MiB",
                                                "files", "mappings and descriptors"};

/* Of fixed size and touched at the start, so that the run's own records do not grow. */
typedef struct series {
    double *at;
    size_t count, capacity;
} series;

typedef struct searcher {
    struct run *run;
    const char *name;
    upw_table *table;
    pthread_t thread;
    series on_cpu[QUESTIONS][PERIODS], elapsed[QUESTIONS][PERIODS];
} searcher;

typedef struct run {
    articles articles;
    upw_table *writer;
    double started, seconds, rows_per_second;
    uint64_t live_bytes, overwritten;
    atomic_uint complaints;
    searcher searchers[2];
    series gauges[GAUGES][PERIODS];
} run;

static void series_init(series periods[PERIODS], double values) {
    for (series *s = periods; s < periods + PERIODS; s++) {
        s->capacity = (size_t)(values / PERIODS) + 2;
        assert_non_null(s->at = malloc(s->capacity * sizeof *s->at));
        for (size_t i = 0; i < s->capacity; i++) s->at[i] = -1;
    }
}

static void record(const run *r, series periods[PERIODS], double value) {
    size_t period = (size_t)((seconds_now() - r->started) / r->seconds * PERIODS);
    series *s = &periods[MIN(period, PERIODS - 1)];
    if (s->count < s->capacity) s->at[s->count++] = value;
}

/* Waits for the next turn, and gives false once the run is over. Turns that were missed are lost.
 */
static bool take_turn(const run *r, double *turn, double per_second) {
    *turn = MAX(*turn + 1 / per_second, seconds_now());
    sleep_until(*turn);
    return *turn < r->started + r->seconds;
}

static void *overwrite(void *context) {
    run *r = context;
    uint64_t seed = 1;
    for (double turn = 0; take_turn(r, &turn, r->rows_per_second / BATCH_ROWS);) {
        articles_write(&r->articles, r->writer, random_below(&seed, r->articles.count), STEP,
                       BATCH_ROWS);
        r->overwritten += BATCH_ROWS;
    }
    return NULL;
}

static void *search(void *context) {
    searcher *s = context;
    uint64_t seed = 2 + (uint64_t)(s - s->run->searchers);
    for (double turn = 0; take_turn(s->run, &turn, QUERIES_PER_SECOND);) {
        question q = (question)random_below(&seed, QUESTIONS);
        latency taken = articles_ask(&s->run->articles, s->table, q, &seed);
        record(s->run, s->on_cpu[q], taken.on_cpu * 1e3);
        record(s->run, s->elapsed[q], taken.elapsed * 1e3);
    }
    return NULL;
}

static void watch(run *r) {
    for (double turn = 0; take_turn(r, &turn, 1);) {
        disk_use disk = disk_use_of(PATH);
        record(r, r->gauges[MEMORY], (double)anonymous_bytes() / MIB);
        record(r, r->gauges[ALLOCATED], (double)allocated_bytes() / MIB);
        record(r, r->gauges[DISK], (double)disk.bytes / MIB);
        record(r, r->gauges[FILES], (double)disk.files);
        record(r, r->gauges[HANDLES], (double)handle_count());
    }
}

static void complain(void *context, upw_log_level level, const char *message) {
    if (level < UPW_LOG_WARNING) return;
    printf("the log says: %s\n", message);
    ((run *)context)->complaints++;
}

static void set_up(run *r) {
    r->seconds = (double)test_setting("UPWELL_SECONDS", 1200);
    r->rows_per_second = (double)test_setting("UPWELL_ROWS_PER_SECOND", 500);
    articles *a = &r->articles;
    articles_init(a, 256, 30, test_setting("UPWELL_MEBIBYTES", 64) << 20);
    upw_open_options options = {sizeof options, .retention_seconds = RETENTION_SECONDS,
                                .memtable_bytes = MEMTABLE_BYTES, .log = complain,
                                .log_context = r};
    r->writer = articles_create(a, PATH, &options);
    for (size_t id = 0; id < a->count; id += 1000)
        r->live_bytes += articles_write(a, r->writer, id, 1, MIN(1000, a->count - id));
    for (upw_index_type type = UPW_INDEX_VECTOR; type <= UPW_INDEX_SCALAR; type++)
        articles_index(r->writer, type);

    r->searchers[0] = (searcher){r, "writer", r->writer};
    r->searchers[1] = (searcher){r, "reader"};
    options.read_only = true;
    OK(upw_open(PATH, &options, &r->searchers[1].table, &test_err));
    for (gauge g = 0; g < GAUGES; g++) series_init(r->gauges[g], r->seconds);
    for (searcher *s = r->searchers; s < r->searchers + COUNT_OF(r->searchers); s++) {
        for (question q = 0; q < QUESTIONS; q++) {
            series_init(s->on_cpu[q], r->seconds * QUERIES_PER_SECOND);
            series_init(s->elapsed[q], r->seconds * QUERIES_PER_SECOND);
        }
    }
}

/* Prints a quantile of each period. Gives whether it grew beyond `most_growth`, unless that is 0.
 */
static bool report(const char *name, series periods[PERIODS], double share, double most_growth) {
    double values[PERIODS];
    printf("%-44s p%-3.0f", name, share * 100);
    for (size_t p = 0; p < PERIODS; p++)
        printf(" %9.3f", values[p] = quantile(periods[p].at, periods[p].count, share));
    bool grew = most_growth > 0 && values[PERIODS - 1] > values[1] * most_growth;
    puts(grew ? "  GREW" : "");
    return grew;
}

static void series_free(series periods[PERIODS]) {
    for (size_t p = 0; p < PERIODS; p++) free(periods[p].at);
}

/* Frees the records, and gives how many figures grew. */
static unsigned report_all(run *r) {
    unsigned grown = 0;
    for (gauge g = 0; g < GAUGES; g++) {
        /* The disk swings between two levels, as a merge's inputs wait out the retention, and its
         * median falls on either. So its peak is judged, and what is left once it has settled. */
        bool swings = g == DISK;
        grown += report(gauge_names[g], r->gauges[g], 0.5, swings ? 0 : MAX_GROWTH);
        grown += report(gauge_names[g], r->gauges[g], 1, swings ? MAX_GROWTH : 0);
        if (g == ALLOCATED || g == DISK)
            report(gauge_names[g], r->gauges[g], 0, 0); /* Where a leak would show. */
        series_free(r->gauges[g]);
    }
    for (searcher *s = r->searchers; s < r->searchers + COUNT_OF(r->searchers); s++) {
        for (question q = 0; q < QUESTIONS; q++) {
            char name[64];
            snprintf(name, sizeof name, "%s, %s query, ms on the CPU", s->name, question_names[q]);
            grown += report(name, s->on_cpu[q], 0.5, MAX_SLOWING);
            report(name, s->on_cpu[q], 0.99, 0);
            snprintf(name, sizeof name, "%s, %s query, ms elapsed", s->name, question_names[q]);
            report(name, s->elapsed[q], 0.5, 0);
            series_free(s->on_cpu[q]);
            series_free(s->elapsed[q]);
        }
    }
    return grown;
}

static void overwrites_leave_everything_level(void **state) {
    (void)state;
    run r = {0};
    set_up(&r);
    printf("%zu rows, %.1f MiB; %d periods of %.0f s\n", r.articles.count,
           (double)r.live_bytes / MIB, PERIODS, r.seconds / PERIODS);
    double cpu_before = process_seconds();
    r.started = seconds_now();
    pthread_t writing;
    OK(thread_start(&writing, overwrite, &r, &test_err));
    for (size_t i = 0; i < COUNT_OF(r.searchers); i++)
        OK(thread_start(&r.searchers[i].thread, search, &r.searchers[i], &test_err));
    watch(&r);
    thread_join(writing);
    for (size_t i = 0; i < COUNT_OF(r.searchers); i++) thread_join(r.searchers[i].thread);
    printf("%llu rows overwritten, on %.2f of a core\n", (unsigned long long)r.overwritten,
           (process_seconds() - cpu_before) / r.seconds);
    unsigned grown = report_all(&r);

    double recall = articles_recall(&r.articles, r.writer, 100);
    articles_check_all(&r.articles, r.searchers[1].table);
    OK(upw_close(r.searchers[1].table, &test_err));
    sleep_until(r.started + r.seconds + SETTLING_SECONDS);
    disk_use disk = disk_use_of(PATH);
    double ratio = (double)disk.bytes / (double)r.live_bytes;
    printf("recall %.3f; %d s later, %llu files hold %.2f times the live rows' bytes\n", recall,
           SETTLING_SECONDS, (unsigned long long)disk.files, ratio);
    /* The table as it was loaded and indexed is history, and stays for a week. */
    OK(upw_gc(r.writer, &(upw_gc_options){sizeof(upw_gc_options), RETENTION_SECONDS}, NULL,
              &test_err));
    double without_history = (double)disk_use_of(PATH).bytes / (double)r.live_bytes;
    printf("without history, %.2f times\n", without_history);
    articles_check_all(&r.articles, r.writer);
    OK(upw_close(r.writer, &test_err));
    articles_free(&r.articles);

    assert_int_equal(r.complaints, 0);
    assert_int_equal(grown, 0);
    assert_true(recall >= 0.9);
    assert_true(without_history <= MAX_DISK_PER_LIVE_BYTE);
    assert_true(ratio - without_history <= MAX_DISK_PER_LIVE_BYTE);
    assert_true((double)r.overwritten >= r.rows_per_second * r.seconds / 2);
    OK(upw_drop_table(PATH, NULL, &test_err));
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(overwrites_leave_everything_level)};
    return RUN_TESTS(tests, argc, argv);
}
