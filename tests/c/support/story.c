/* A story's table, its handles, and what befalls them. */
#include <stdio.h>
#include <stdlib.h>

#include "api/handles.h"
#include "commit/fragment_merge.h"
#include "lance/sharding.h"
#include "support/scheduler.h"
#include "support/story.h"
#include "table/table.h"

void story_trace(const story *s, const char *format, ...) {
    if (!s->tracing) return;
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%4u ", s->step);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

/* Lets enough time pass for every handle to notice what the others did. */
static void story_pause(story *s) {
    sim_advance(s->disk, 200 * NS_PER_MS);
}

static void trace_log(void *context, upw_log_level level, const char *message) {
    const story *s = context;
    if (s->tracing) fprintf(stderr, "     log %d: %s\n", level, message);
}

static actor open_actor(story *s, upw_open_options options) {
    options.manual_maintenance = !s->plan.background;
    options.memtable_bytes = one_in(&s->seed, 2) ? 256 << random_below(&s->seed, 6) : 0;
    /* Under the smaller budget, a write that reads a dozen rows is too large for the log. */
    options.memory_bytes = one_in(&s->seed, 2) ? 0 : one_in(&s->seed, 2) ? 64 << 10 : 2 << 10;
    options.log = trace_log;
    options.log_context = s;
    actor a;
    OK(actor_open(s->disk, options, &a));
    return a;
}

static void open_writer(story *s) {
    s->writer = open_actor(s, (upw_open_options){0});
    s->ticket = 0;
}

static void open_reader(story *s) {
    s->reader = open_actor(s, (upw_open_options){.read_only = true});
}

static void assign_shards(story *s, const upw_write_spec *spec) {
    model_row rows[MODEL_KEYS];
    for (int key = 0; key < MODEL_KEYS; key++) {
        rows[key] = model_blank_row(&s->model, key);
        if (spec->sharding == UPW_SHARD_IDENTITY) s->ledger.shard_of[key] = key % MODEL_REGIONS;
    }
    if (spec->sharding != UPW_SHARD_BUCKET) return;
    upw_batch *ids = model_batch(&s->model, SLOT_BIT(SLOT_ID), rows, MODEL_KEYS);
    sharding_buckets(ids->rows->children[0], spec->buckets, s->ledger.shard_of);
    upw_batch_free(ids);
}

static void create_table(story *s) {
    model *m = &s->model;
    *m = (model){(model_key_kind)random_below(&s->seed, KEY_KINDS), {"a", "b", "c", "d", "e", "f"}};
    upw_setting defaults[] = {{"max_memtable_batches", one_in(&s->seed, 3) ? "3" : "1000"},
                              {"enable_memtable", one_in(&s->seed, 6) ? "false" : "true"}};
    upw_write_spec spec = {sizeof spec, (upw_sharding)random_below(&s->seed, 3),
                           .defaults = defaults, .default_count = COUNT_OF(defaults)};
    s->sharded_on_region = spec.sharding == UPW_SHARD_IDENTITY;
    if (s->sharded_on_region) spec.column = m->names[SLOT_REGION];
    if (spec.sharding == UPW_SHARD_BUCKET) {
        spec.column = m->names[SLOT_ID];
        spec.buckets = 1 + (uint32_t)random_below(&s->seed, 5);
    }
    story_trace(s, "key kind %d, sharding %d, %u buckets, %s batches, memtable %s", m->key_kind,
                spec.sharding, spec.buckets, defaults[0].value, defaults[1].value);
    assign_shards(s, &spec);
    upw_create_options options = {sizeof options, m->names, 1 + (m->key_kind == KEY_COMPOSITE),
                                  &spec};
    upw_schema *columns = model_schema(m, model_columns(m));
    OK(sim_create_table(s->disk, columns, &options));
    upw_schema_free(columns);
}

/* ---- Faults ---- */

static void recover(story *s) {
    bool power_lost = sim_is_dead(s->reader.store);
    story_pause(s);
    if (power_lost) {
        actor_close(&s->reader);
        open_reader(s);
    }
    if (sim_is_dead(s->writer.store)) {
        story_trace(s, power_lost ? "power is back" : "restart");
        actor_close(&s->writer);
        open_writer(s);
        s->crashes++;
    } else if (ledger_has_unlogged(&s->ledger) || s->ticket) {
        /* A writer that lost a no-wait write refuses others until it is closed. */
        story_trace(s, "close writers");
        upw_status rc = upw_close_writers(s->writer.table, &test_err);
        if (rc != UPW_OK) OK(upw_close_writers(s->writer.table, &test_err));
        s->ticket = 0;
    }
    story_settle_columns(s);
    ledger_recover(&s->ledger, &s->model, s->writer.table, power_lost);
    story_settle_move(s);
}

static void crash(story *s) {
    if (one_in(&s->seed, 2))
        sim_lose_power(s->disk);
    else
        sim_kill(s->writer.store);
    recover(s);
}

static void act_under_fault(story *s) {
    sim_fault fault = (sim_fault)random_below(&s->seed, SIM_POWER_LOSS + 1);
    if (s->plan.frail && !one_in(&s->seed, 3))
        fault = one_in(&s->seed, 3) ? SIM_DIE : SIM_POWER_LOSS;
    bool disk_full = fault == SIM_NO_FAULT;
    unsigned calls = one_in(&s->seed, 2) ? SIM_WRITES : SIM_ANY;
    uint64_t n = 1 + random_below(&s->seed, UINT64_C(1) << random_below(&s->seed, 6));
    story_trace(s, "fault %d at call %u among %u", fault, (unsigned)n, calls);
    if (disk_full) sim_set_capacity(s->disk, sim_count(s->disk, "").bytes * (n - 1) / n + n * 300);
    sim_inject(s->writer.store, fault, calls, n);
    upw_status rc = story_act(s);
    bool struck = sim_withdraw_fault(s->writer.store) || disk_full;
    sim_set_capacity(s->disk, UINT64_MAX);
    if (rc != UPW_OK) story_trace(s, "%s: %s", upw_status_name(rc), test_err.message);
    if (!struck || (rc != UPW_IO && rc != UPW_OUTCOME_UNKNOWN)) OK(rc);
    if (struck) recover(s);
}

typedef struct ambush {
    store *victim;
    sim_fault fault;
    uint64_t commits_left;
} ambush;

static void strike_a_commit(void *context, sim_call call, const char *path) {
    ambush *a = context;
    bool commits = strstr(path, ".binpb") || strstr(path, "/wal/") || strstr(path, "_versions/1");
    if (call == SIM_PUT && commits && a->commits_left-- == 0)
        sim_inject(a->victim, a->fault, SIM_PUT, 1);
}

static upw_status act_or_maintain(story *s) {
    return one_in(&s->seed, 3) ? story_act(s) : story_maintain(s);
}

/* What was being published can be seen, but may not be durable. Whatever is then built on it must
 * not outlast it. */
static void suffer_aftershock(story *s) {
    ambush a = {s->writer.store, one_in(&s->seed, 4) ? SIM_LOSE_REPLY : SIM_DIE};
    a.commits_left = random_below(&s->seed, 4);
    story_trace(s, "fault %d at commit %u", a.fault, (unsigned)a.commits_left + 1);
    sim_inject(a.victim, SIM_NO_FAULT, 0, 0);
    sim_set_hook(a.victim, strike_a_commit, &a);
    upw_status rc = act_or_maintain(s);
    sim_set_hook(a.victim, NULL, NULL);
    bool struck = sim_withdraw_fault(a.victim);
    if (!struck || (rc != UPW_IO && rc != UPW_OUTCOME_UNKNOWN)) OK(rc);
    if (!struck) return;
    recover(s);
    do OK(act_or_maintain(s));
    while (!ledger_is_full(&s->ledger) && one_in(&s->seed, 3));
    sim_lose_power(s->disk);
    recover(s);
}

/* A reader that fails part-way through catching up must be none the worse afterwards. */
static void read_under_fault(story *s) {
    OK(story_wait(s));
    story_trace(s, "the reader meets a fault");
    sim_inject(s->reader.store, SIM_FAIL, SIM_ANY, 1 + random_below(&s->seed, 30));
    uint64_t counted;
    upw_status rc = upw_count(s->reader.table, NULL, &counted, &test_err);
    if (!sim_withdraw_fault(s->reader.store) || rc != UPW_IO) OK(rc);
    if (one_in(&s->seed, 2)) model_check_all(&s->model, s->reader.table, UPW_TIERS_AUTO);
}

/* ---- Rivals ---- */

typedef struct intrusion {
    story *story;
    upw_table *table;
    uint64_t calls_left;
} intrusion;

static void compact_meanwhile(void *context, sim_call call, const char *path) {
    (void)call;
    intrusion *i = context;
    if (--i->calls_left) return;
    story_trace(i->story, "a rival compacts before the call on %s", path);
    OK(upw_compact(i->table, &test_err));
    if (one_in(&i->story->seed, 2))
        OK(merge_fragments(&i->table->committer, MERGE_EAGER, &test_err));
}

static void act_beside_compactor(story *s) {
    actor rival = open_actor(s, (upw_open_options){0});
    intrusion i = {s, rival.table, 1 + random_below(&s->seed, 16)};
    sim_set_hook(s->writer.store, compact_meanwhile, &i);
    OK(story_act(s));
    sim_set_hook(s->writer.store, NULL, NULL);
    OK(actor_close(&rival));
}

static void tidy_up(upw_table *t) {
    OK(upw_optimize(t, &test_err));
    OK(collect_all_garbage(t, &test_err));
}

static void tidy_meanwhile(void *context, sim_call call, const char *path) {
    (void)call;
    intrusion *i = context;
    if (--i->calls_left) return;
    story_trace(i->story, "the writer cleans up before the reader's call on %s", path);
    tidy_up(i->table);
}

/* The files go from under a reader that is catching up. It must be right, or say that it is not. */
static void read_during_clean_up(story *s) {
    OK(story_wait(s));
    intrusion i = {s, s->writer.table, 1 + random_below(&s->seed, 24)};
    uint64_t counted, live = 0;
    for (int key = 0; key < MODEL_KEYS; key++) live += (uint64_t)s->model.rows[key].live;
    sim_set_hook(s->reader.store, tidy_meanwhile, &i);
    upw_status rc = upw_count(s->reader.table, NULL, &counted, &test_err);
    sim_set_hook(s->reader.store, NULL, NULL);
    if (rc != UPW_EXPIRED) {
        OK(rc);
        assert_int_equal(counted, live);
    }
    model_check_all(&s->model, s->reader.table, UPW_TIERS_AUTO);
}

static model_write one_row_upsert(story *s, int key) {
    model_write w = {WRITE_UPSERT,
                     {sizeof w.options, UPW_DURABILITY_OS},
                     model_columns(&s->model),
                     .count = 1,
                     .updates = true,
                     .inserts = true};
    w.rows[0] = model_blank_row(&s->model, key);
    w.rows[0].cells[SLOT_NUMBER] = random_cell(&s->seed, SLOT_NUMBER);
    return w;
}

/* The writer wakes to find that another has been and gone. Its write must be kept or refused. */
static void suffer_takeover(story *s) {
    OK(story_wait(s));
    story_trace(s, "takeover");
    actor rival = open_actor(s, (upw_open_options){.takeover = true});
    int key = (int)random_below(&s->seed, MODEL_KEYS);
    model_write theirs = one_row_upsert(s, key), ours = one_row_upsert(s, key);
    OK(story_write(s, rival.table, &theirs));
    for (uint64_t more = random_below(&s->seed, 4); more; more--) {
        if (one_in(&s->seed, 3)) OK(upw_flush(rival.table, &test_err));
        theirs = random_write(&s->seed, &s->model);
        OK(story_write(s, rival.table, &theirs));
    }
    if (one_in(&s->seed, 2)) tidy_up(rival.table);
    OK(actor_close(&rival));
    ledger_wait(&s->ledger);
    if (one_in(&s->seed, 2)) story_pause(s);
    upw_status rc = story_write(s, s->writer.table, &ours);
    if (rc != UPW_FENCED) OK(rc);
    OK(upw_close_writers(s->writer.table, &test_err));
    story_pause(s);
}

/* ---- The story ---- */

static void reopen_writer(story *s) {
    story_trace(s, "reopen");
    OK(actor_close(&s->writer));
    ledger_wait(&s->ledger);
    open_writer(s);
}

static void take_step(story *s) {
    uint64_t roll = random_below(&s->seed, 100);
    bool faults = s->plan.faults, rivals = s->plan.rivals;
    if (roll < 2)
        reopen_writer(s);
    else if (roll < 4)
        sim_advance(s->disk,
                    (int64_t)random_below(&s->seed, s->plan.background ? 40 : 400) * NS_PER_SECOND);
    else if (s->plan.aftershocks && roll < 40)
        suffer_aftershock(s);
    else if (s->plan.aftershocks)
        OK(story_act(s));
    else if (faults && roll < 8)
        crash(s);
    else if (faults && roll < (s->plan.frail ? 76 : 38))
        act_under_fault(s);
    else if (faults && roll < (s->plan.frail ? 78 : 42))
        read_under_fault(s);
    else if (rivals && roll >= 97)
        suffer_takeover(s);
    else if (rivals && roll >= 93)
        read_during_clean_up(s);
    else if (rivals && roll >= 83)
        act_beside_compactor(s);
    else
        OK(story_act(s));
}

static void check_handle(story *s, upw_table *t) {
    if (one_in(&s->seed, 3)) model_check_all(&s->model, t, UPW_TIERS_AUTO);
    model_check_read(&s->seed, &s->model, t);
    if (one_in(&s->seed, 4)) OK(table_check(t, &test_err));
}

/* Reads refresh a handle and waiting logs its writes, so some steps go without either. */
static void check_step(story *s) {
    if (!one_in(&s->seed, 3)) check_handle(s, s->writer.table);
    if (!one_in(&s->seed, 12)) return;
    OK(story_wait(s));
    story_trace(s, "the reader looks");
    check_handle(s, s->reader.table);
}

sim_outcome story_run(uint64_t seed, story_plan plan) {
    story *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->seed = seed;
    s->plan = plan;
    s->tracing = test_setting("UPWELL_TRACE", 0);
    s->disk = sim_disk_new(seed);
    if (plan.background) scheduler_start(sim_env(s->disk), seed);
    create_table(s);
    open_writer(s);
    open_reader(s);
    for (; s->step < plan.steps; s->step++) {
        take_step(s);
        check_step(s);
        if (!ledger_is_full(&s->ledger)) continue;
        OK(upw_flush(s->writer.table, &test_err));
        ledger_sync(&s->ledger);
    }
    reopen_writer(s);
    model_check_all(&s->model, s->writer.table, UPW_TIERS_AUTO);
    model_check_all(&s->model, s->reader.table, UPW_TIERS_AUTO);
    OK(actor_close(&s->reader));
    OK(actor_close(&s->writer));
    scheduler_stop();
    sim_outcome outcome = {s->crashes, sim_digest(s->disk)};
    sim_disk_free(s->disk);
    free(s);
    return outcome;
}
