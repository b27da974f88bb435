/* Loads, indexes, compacts and searches a table of eight times its memory budget. The process's
 * anonymous memory must stay within one and a half times that budget. */
#include <stdatomic.h>
#include <stdio.h>

#include "articles.h"
#include "base/thread.h"
#include "gauges.h"
#include "table/table.h"

#define PATH "large_table.lance"
#define MAX_MEMORY_PER_BUDGET_BYTE 1.5
#define SAMPLE_SECONDS 0.002

enum { BATCH_ROWS = 2000, QUERIES = 200, EXACT_QUERIES = 10 };

typedef struct peaks {
    uint64_t anonymous, held, spilled;
} peaks;

typedef struct run {
    articles articles;
    upw_open_options options;
    uint64_t table_bytes, most_anonymous;
    atomic_uint complaints;
    atomic_bool over;
    mutex lock; /* Guards these two. */
    upw_table *table;
    peaks peaks;
} run;

static void *watch(void *context) {
    run *r = context;
    for (; !r->over; sleep_until(seconds_now() + SAMPLE_SECONDS)) {
        table_status status = {0};
        uint64_t anonymous = anonymous_bytes();
        mutex_lock(&r->lock);
        if (r->table) table_get_status(r->table, &status);
        r->peaks =
            (peaks){MAX(r->peaks.anonymous, anonymous), MAX(r->peaks.held, status.memory_bytes),
                    MAX(r->peaks.spilled, status.spilled_bytes)};
        mutex_unlock(&r->lock);
    }
    return NULL;
}

static void replace_handle(run *r, upw_table *next) {
    mutex_lock(&r->lock);
    upw_table *old = r->table;
    r->table = next;
    mutex_unlock(&r->lock);
    if (old) OK(upw_close(old, &test_err));
}

static void complain(void *context, upw_log_level level, const char *message) {
    if (level < UPW_LOG_WARNING) return;
    printf("the log says: %s\n", message);
    ((run *)context)->complaints++;
}

/* ---- The steps ---- */

static void load(run *r) {
    articles *a = &r->articles;
    replace_handle(r, articles_create(a, PATH, &r->options));
    for (size_t id = 0; id < a->count; id += BATCH_ROWS)
        r->table_bytes += articles_write(a, r->table, id, 1, MIN(BATCH_ROWS, a->count - id));
}

static void index_vectors(run *r) {
    articles_index(r->table, UPW_INDEX_VECTOR);
}

static void index_text(run *r) {
    articles_index(r->table, UPW_INDEX_TEXT);
}

static void index_prices(run *r) {
    articles_index(r->table, UPW_INDEX_SCALAR);
}

/* Every eighth row, which leaves every fragment worth rewriting. Searches run in between. */
static void overwrite(run *r) {
    enum { STEP = 8 };
    articles *a = &r->articles;
    uint64_t seed = 1;
    for (size_t id = 0; id < a->count; id += (size_t)STEP * BATCH_ROWS) {
        articles_write(a, r->table, id, STEP, MIN(BATCH_ROWS, (a->count - id) / STEP + 1));
        for (question q = 0; q < QUESTIONS; q++) articles_ask(a, r->table, q, &seed);
    }
}

static void compact(run *r) {
    OK(upw_optimize(r->table, &test_err));
    OK(upw_wait_for_indexes(r->table, &test_err));
    OK(upw_gc(r->table, NULL, NULL, &test_err));
}

static void search(run *r) {
    uint64_t seed = 2;
    for (question q = 0; q < QUESTIONS; q++) {
        double taken[QUERIES];
        for (size_t i = 0; i < QUERIES; i++)
            taken[i] = articles_ask(&r->articles, r->table, q, &seed).on_cpu * 1e3;
        printf("  %s query: median %.3f ms on the CPU\n", question_names[q],
               quantile(taken, QUERIES, 0.5));
    }
    double recall = articles_recall(&r->articles, r->table, EXACT_QUERIES);
    printf("  recall %.2f\n", recall);
    assert_true(recall >= 0.9);
    articles_check_all(&r->articles, r->table);
}

static void reopen_and_search(run *r) {
    upw_table *reader;
    replace_handle(r, NULL);
    r->options.read_only = true;
    OK(upw_open(PATH, &r->options, &reader, &test_err));
    replace_handle(r, reader);
    search(r);
}

static const struct {
    const char *name;
    void (*run)(run *r);
} steps[] = {{"load", load},
             {"vector index", index_vectors},
             {"text index", index_text},
             {"scalar index", index_prices},
             {"overwrite", overwrite},
             {"compact", compact},
             {"search", search},
             {"reopen, search", reopen_and_search}};

static void take_step(run *r, size_t step) {
    double started = seconds_now(), cpu_before = process_seconds();
    steps[step].run(r);
    mutex_lock(&r->lock);
    peaks p = r->peaks;
    r->peaks = (peaks){0};
    mutex_unlock(&r->lock);
    r->most_anonymous = MAX(r->most_anonymous, p.anonymous);
    printf("%-16s %8.1f %8.1f %10.0f %10.0f %10.0f %10.0f\n", steps[step].name,
           seconds_now() - started, process_seconds() - cpu_before, (double)p.anonymous / MIB,
           (double)p.held / MIB, (double)p.spilled / MIB, (double)disk_use_of(PATH).bytes / MIB);
}

static void a_large_table_keeps_to_its_budget(void **state) {
    (void)state;
    uint64_t size = test_setting("UPWELL_MEBIBYTES", 4096) << 20;
    run r = {.options = {sizeof r.options, .retention_seconds = -1, .memory_bytes = size / 8,
                         .log = complain, .log_context = &r}};
    mutex_init(&r.lock);
    articles_init(&r.articles, test_setting("UPWELL_DIMENSION", 768), 100, size);
    printf("Memory is each step's peak, in MiB.\n%-16s %8s %8s %10s %10s %10s %10s\n", "step",
           "seconds", "CPU", "anonymous", "budgeted", "spilled", "disk");
    pthread_t watcher;
    OK(thread_start(&watcher, watch, &r, &test_err));
    for (size_t step = 0; step < COUNT_OF(steps); step++) take_step(&r, step);
    r.over = true;
    thread_join(watcher);
    replace_handle(&r, NULL);
    OK(upw_drop_table(PATH, NULL, &test_err));
    printf("%zu rows, %.0f MiB; a budget of %.0f MiB; at most %.0f MiB of anonymous memory\n",
           r.articles.count, (double)r.table_bytes / MIB, (double)r.options.memory_bytes / MIB,
           (double)r.most_anonymous / MIB);
    articles_free(&r.articles);
    assert_int_equal(r.complaints, 0);
    assert_true((double)r.most_anonymous <=
                MAX_MEMORY_PER_BUDGET_BYTE * (double)r.options.memory_bytes);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_large_table_keeps_to_its_budget)};
    return RUN_TESTS(tests, argc, argv);
}
