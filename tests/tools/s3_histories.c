/* The histories of test_model, on a real S3 server: s3_histories URI FIRST_SEED COUNT STEPS.
 *
 * The server is named by AWS's variables, and is expected to fail some requests. The store usually
 * retries those. For some steps it may not, so that the failures reach the engine; the writer then
 * goes on or dies, and the table must be in a state that the ledger allows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/handles.h"
#include "lance/sharding.h"
#include "store/s3/s3.h"
#include "support/actor.h"
#include "support/story.h"
#include "write/create.h"

enum { PATIENCE = 30 };

static char uri[1024];
static _Atomic int64_t skipped_ns;
static uint64_t failures, deaths, takeovers, shared_writes;

static int64_t wall_ns(env *self) {
    (void)self;
    return env_system()->wall_ns(env_system()) + skipped_ns;
}

static int64_t steady_ns(env *self) {
    (void)self;
    return env_system()->steady_ns(env_system()) + skipped_ns;
}

static void skip_time(env *self, int64_t ns) {
    (void)self;
    skipped_ns += ns;
}

static uint64_t draw(env *self) {
    (void)self;
    return env_system()->random(env_system());
}

/* Sleeping takes no time. */
static env hurried = {wall_ns, steady_ns, skip_time, draw};

static s3_store *store_of(const actor *a) {
    return (s3_store *)table_store(a->table);
}

static store *open_store(void) {
    static const upw_setting patient[] = {{"client_max_retries", "30"},
                                          {"client_retry_timeout", "100h"}};
    store *st;
    OK(store_open_with(uri, patient, COUNT_OF(patient), &hurried, &st, &test_err));
    return st;
}

/* The simulated opening only tells story_steps.c whether the process is alive. */
static actor open_handle(story *s, upw_open_options options) {
    options.struct_size = sizeof options;
    options.manual_maintenance = true;
    options.memtable_bytes = one_in(&s->seed, 2) ? 256 << random_below(&s->seed, 6) : 0;
    actor a;
    store *st = open_store();
    OK(sim_open(s->disk, &a.store, &test_err));
    OK(table_open(st, &hurried, &options, &a.table, &test_err));
    store_unref(st);
    return a;
}

static void create_table(story *s, upw_sharding kind) {
    model *m = &s->model;
    *m = (model){(model_key_kind)random_below(&s->seed, KEY_KINDS), {"a", "b", "c", "d", "e", "f"}};
    upw_setting batches = {"max_memtable_batches", one_in(&s->seed, 3) ? "3" : "1000"};
    upw_write_spec spec = {sizeof spec, kind, .defaults = &batches, .default_count = 1};
    model_row rows[MODEL_KEYS];
    for (int key = 0; key < MODEL_KEYS; key++) {
        rows[key] = model_blank_row(m, key);
        if (kind == UPW_SHARD_IDENTITY) s->ledger.shard_of[key] = key % MODEL_REGIONS;
    }
    if (kind == UPW_SHARD_IDENTITY) spec.column = m->names[SLOT_REGION];
    if (kind == UPW_SHARD_BUCKET) {
        spec.column = m->names[SLOT_ID];
        spec.buckets = 3;
        upw_batch *ids = model_batch(m, SLOT_BIT(SLOT_ID), rows, MODEL_KEYS);
        sharding_buckets(ids->rows->children[0], spec.buckets, s->ledger.shard_of);
        upw_batch_free(ids);
    }
    upw_create_options options = {sizeof options, m->names, 1 + (m->key_kind == KEY_COMPOSITE),
                                  &spec};
    upw_schema *columns = model_schema(m, model_columns(m));
    store *st = open_store();
    OK(table_create(st, &hurried, schema_inside(columns), &options, &test_err));
    store_unref(st);
    upw_schema_free(columns);
}

static void close_writers(story *s) {
    /* The first time reports any write that was lost. */
    if (upw_close_writers(s->writer.table, &test_err) != UPW_OK)
        OK(upw_close_writers(s->writer.table, &test_err));
    s->ticket = 0;
}

static void recover(story *s, bool dies) {
    if (dies) {
        story_trace(s, "the writer dies");
        store_of(&s->writer)->dropped = true; /* It sends nothing more. */
        actor_kill(&s->writer);
        s->writer = open_handle(s, (upw_open_options){0});
        s->ticket = 0;
        deaths++;
    } else if (ledger_has_unlogged(&s->ledger) || s->ticket) {
        close_writers(s);
    }
    skip_time(&hurried, 2 * REMOTE_CHECK_NS);
    story_settle_columns(s);
    ledger_recover(&s->ledger, &s->model, s->writer.table, false);
}

static void act_without_retries(story *s) {
    store_of(&s->writer)->max_retries = 0;
    upw_status rc = story_act(s);
    store_of(&s->writer)->max_retries = PATIENCE;
    if (rc != UPW_OK) story_trace(s, "%s: %s", upw_status_name(rc), test_err.message);
    if (rc != UPW_IO && rc != UPW_OUTCOME_UNKNOWN) OK(rc);
    failures += rc != UPW_OK;
    recover(s, rc != UPW_OK && one_in(&s->seed, 3));
}

/* A rival writes a key, and then the first writer does. That write must be kept beside a plain
 * rival. After one that took over it must be kept or refused: the shard may not have been claimed.
 */
static void suffer_rival(story *s, bool takes_over) {
    OK(story_wait(s));
    story_trace(s, takes_over ? "a rival takes over" : "a rival writes");
    actor rival = open_handle(s, (upw_open_options){.takeover = takes_over});
    int key = (int)random_below(&s->seed, MODEL_KEYS);
    model_write w = {WRITE_UPSERT,
                     {sizeof w.options, UPW_DURABILITY_SYNC},
                     model_columns(&s->model),
                     .count = 1,
                     .updates = true,
                     .inserts = true};
    w.rows[0] = model_blank_row(&s->model, key);
    OK(story_write(s, rival.table, &w));
    if (one_in(&s->seed, 2)) {
        OK(upw_optimize(rival.table, &test_err));
        OK(collect_all_garbage(rival.table, &test_err));
    }
    OK(actor_close(&rival));
    w.rows[0].cells[SLOT_NUMBER] = random_cell(&s->seed, SLOT_NUMBER);
    upw_status rc = story_write(s, s->writer.table, &w);
    if (rc != UPW_FENCED || !takes_over) OK(rc);
    takeovers += rc == UPW_FENCED;
    shared_writes += !takes_over;
    if (takes_over) close_writers(s);
    skip_time(&hurried, 2 * REMOTE_CHECK_NS);
}

static void take_step(story *s) {
    uint64_t roll = random_below(&s->seed, 100);
    if (roll < 3)
        recover(s, true);
    else if (roll < 6)
        skip_time(&hurried, (int64_t)random_below(&s->seed, 400) * NS_PER_SECOND);
    else if (roll < 14)
        suffer_rival(s, roll < 10);
    else if (roll < 49)
        act_without_retries(s);
    else
        OK(story_act(s));
    model_check_read(&s->seed, &s->model, s->writer.table);
    if (one_in(&s->seed, 8)) {
        OK(story_wait(s));
        model_check_all(&s->model, s->reader.table, UPW_TIERS_AUTO);
    }
    if (!ledger_is_full(&s->ledger)) return;
    OK(upw_flush(s->writer.table, &test_err));
    ledger_sync(&s->ledger);
}

static void run_history(uint64_t seed, unsigned steps) {
    story *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->seed = seed;
    s->plan.faults = true;
    s->tracing = test_setting("UPWELL_TRACE", 0);
    s->disk = sim_disk_new(seed);
    create_table(s, (upw_sharding)(seed % 3));
    s->writer = open_handle(s, (upw_open_options){0});
    s->reader = open_handle(s, (upw_open_options){.read_only = true});
    for (; s->step < steps; s->step++) take_step(s);
    OK(actor_close(&s->writer));
    model_check_all(&s->model, s->reader.table, UPW_TIERS_AUTO);
    OK(actor_close(&s->reader));
    sim_disk_free(s->disk);
    free(s);
}

static char **arguments;

static void histories_agree_on_s3(void **state) {
    (void)state;
    uint64_t first = strtoull(arguments[2], NULL, 10), count = strtoull(arguments[3], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++) {
        snprintf(uri, sizeof uri, "%s/%" PRIu64 ".lance", arguments[1], seed);
        run_history(seed, (unsigned)strtoul(arguments[4], NULL, 10));
    }
    print_message("%" PRIu64 " failed calls, %" PRIu64 " deaths, %" PRIu64
                  " fenced writes, %" PRIu64 " beside a rival\n",
                  failures, deaths, takeovers, shared_writes);
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: s3_histories URI FIRST_SEED COUNT STEPS\n", stderr);
        return 2;
    }
    arguments = argv;
    const struct CMUnitTest tests[] = {cmocka_unit_test(histories_agree_on_s3)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
