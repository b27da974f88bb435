#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/thread.h"
#include "commit/fragment_merge.h"
#include "repair/verify.h"
#include "snapshot/draft.h"
#include "support/band_log.h"
#include "support/crowd.h"
#include "support/scheduler.h"
#include "support/trails.h"
#include "table/table.h"
#include "wal/files.h"
#include "wal/receipt.h"

enum { MAX_CLIENTS = 3 };

typedef enum { WRITER, PEER, RIVAL, COMPACTOR, READER, ROLES } role;
static const char *const role_names[ROLES] = {"writer", "peer", "rival", "compactor", "reader"};

typedef struct first_put {
    uint64_t path; /* A hash. */
    int64_t ns;
} first_put;

typedef struct crowd {
    uint64_t seed, tracing, handles, crashes;
    story_plan plan;
    int64_t began_ns, steps_left;
    uint64_t calls_per_fault, calls_per_stop;
    sim_disk *disk;
    bool has_takeovers, is_remote, has_late_commit;
    VEC(uint64_t) removed_versions; /* Hashes of their paths. */
    VEC(first_put) entries;
    band_log log;
    trails trails;
} crowd;

/* A process, which is started again whenever it ends. */
typedef struct member {
    crowd *crowd;
    role role;
    actor actor;
    uint64_t handle, power_losses;
    int64_t steps_left;
    bool has_just_logged;
} member;

static uint64_t roll(crowd *c, uint64_t bound) {
    return random_below(&c->seed, bound);
}

static int64_t now_ns(const crowd *c) {
    return sim_env(c->disk)->steady_ns(sim_env(c->disk));
}

/* Of every order of magnitude from a microsecond up to 2^bits of them. */
static int64_t some_ns(crowd *c, unsigned bits) {
    return 1000 * (int64_t)(1 + roll(c, UINT64_C(2) << roll(c, bits)));
}

/* It reads the clock either way, so that tracing changes nothing. */
static PRINTF(2, 3) void trace(const member *m, const char *format, ...) {
    double ms = (double)(now_ns(m->crowd) - m->crowd->began_ns) / NS_PER_MS;
    if (!m->crowd->tracing) return;
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%10.3f %s %" PRIu64 ": ", ms, role_names[m->role], m->handle);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

static void trace_log(void *context, upw_log_level level, const char *message) {
    trace(context, "log %d: %s", level, message);
}

/* Rivals and faults may fail a call, but never for damage. */
static bool succeeded(const member *m, const char *what, upw_status rc, const upw_error *err) {
    const crowd *c = m->crowd;
    trace(m, "%s: %s", what, rc == UPW_OK ? "done" : err->message);
    bool excused =
        rc == UPW_BUSY || (rc == UPW_FENCED && (c->has_takeovers || c->plan.faults)) ||
        rc == UPW_CONFLICT || rc == UPW_EXPIRED || rc == UPW_OUTCOME_UNKNOWN ||
        (rc == UPW_IO && (c->plan.faults || strstr(err->message, "cleaned up meanwhile")));
    if (rc != UPW_OK && !excused)
        fail_msg("%s: %s: %s: %s", role_names[m->role], what, upw_status_name(rc), err->message);
    return rc == UPW_OK;
}

/* Nothing but a fault or a takeover excuses a write through the log, however long anyone stops. */
static bool write_succeeded(const member *m, const char *what, upw_write_options options,
                            upw_status rc) {
    const crowd *c = m->crowd;
    if (rc != UPW_OK && !c->plan.faults && !c->has_takeovers && options.use_lsm != UPW_LSM_BYPASS)
        fail_msg("%s: %s: %s: %s", role_names[m->role], what, upw_status_name(rc),
                 test_err.message);
    return succeeded(m, what, rc, &test_err);
}

/* ---- What befalls a call of the store ---- */

static void strike(member *m, sim_call call) {
    crowd *c = m->crowd;
    sim_fault fault = (sim_fault)roll(c, SIM_POWER_LOSS + 1);
    trace(m, "fault %d", fault);
    if (fault == SIM_NO_FAULT)
        sim_set_capacity(c->disk, sim_count(c->disk, "").bytes + roll(c, 4000));
    else
        sim_inject(m->actor.store, fault, call, 1);
}

/* The race that the grace (wal/receipt.h) prevents is too narrow to wait for. An entry is flushed
 * after it is put, though, so none may go sooner after that. */
static void check_grace(crowd *c, sim_call call, const char *path) {
    if (!c->is_remote || !(call & (SIM_PUT | SIM_REMOVE)) || !strstr(path, ".arrow")) return;
    first_put now = {hash_bytes(path, strlen(path), 0), now_ns(c)};
    for (size_t i = 0; i < c->entries.count; i++) {
        if (c->entries.at[i].path != now.path) continue;
        if (call == SIM_REMOVE && now.ns - c->entries.at[i].ns < WAL_GRACE_NS)
            fail_msg("%s is removed within the grace", path);
        return;
    }
    if (call == SIM_PUT) OK(VEC_PUSH(c->entries, now, &test_err));
}

static void watch_versions(crowd *c, sim_call call, const char *path) {
    if (strncmp(path, "_versions/", strlen("_versions/")) != 0) return;
    uint64_t hash = hash_bytes(path, strlen(path), 0);
    if (call == SIM_REMOVE) OK(VEC_PUSH(c->removed_versions, hash, &test_err));
    for (size_t i = 0; call == SIM_PUT && i < c->removed_versions.count; i++)
        c->has_late_commit |= c->removed_versions.at[i] == hash;
}

static void before_call(void *context, sim_call call, const char *path) {
    member *m = context;
    crowd *c = m->crowd;
    /* Most of what can go wrong does so between a look at the store and a write, or between the put
     * of an entry and the look that confirms it. */
    uint64_t rarity = call & SIM_WRITES || m->has_just_logged ? 1 : 8;
    m->has_just_logged = call == SIM_PUT && strstr(path, ".arrow");
    if (!roll(c, c->calls_per_stop * rarity)) {
        int64_t ns = some_ns(c, 10) * 3000;
        trace(m, "stops for %" PRId64 " ms", ns / NS_PER_MS);
        if (roll(c, 2))
            scheduler_suspend(m, ns);
        else
            sim_advance(c->disk, ns);
    } else if (!roll(c, 2 * rarity)) {
        sim_advance(c->disk, some_ns(c, 13));
    }
    if (c->plan.faults && !roll(c, c->calls_per_fault * rarity))
        strike(m, call);
    else if (!roll(c, 40))
        sim_set_capacity(c->disk, UINT64_MAX);
    check_grace(c, call, path);
    watch_versions(c, call, path);
    if (c->tracing > 1) fprintf(stderr, "           %s: %d %s\n", role_names[m->role], call, path);
}

/* ---- Operations ---- */

static upw_write_options some_options(crowd *c) {
    upw_write_options options = {.durability = UPW_DURABILITY_ASYNC + (upw_durability)roll(c, 3)};
    options.no_wait = !roll(c, 6);
    options.use_lsm = roll(c, c->plan.trails ? 8 : 24) ? UPW_LSM_AUTO : UPW_LSM_BYPASS;
    return options;
}

static void maybe_close_writers(member *m) {
    if (roll(m->crowd, 2))
        succeeded(m, "close writers", upw_close_writers(m->actor.table, &test_err), &test_err);
}

static void update_trails(member *m) {
    crowd *c = m->crowd;
    unsigned rows = roll(c, 3)   ? 1U << roll(c, TRAIL_ROWS)
                    : roll(c, 2) ? ALL_TRAILS
                                 : 1 + (unsigned)roll(c, ALL_TRAILS);
    upw_write_options options = some_options(c);
    char what[64];
    snprintf(what, sizeof what, "update %zu of rows %x by path %d", c->trails.updates.count, rows,
             options.use_lsm);
    trace(m, "%s", what);
    if (!write_succeeded(m, what, options,
                         trails_update(&c->trails, &m->actor, rows, options, m->power_losses)))
        maybe_close_writers(m);
}

static void write_band(member *m) {
    crowd *c = m->crowd;
    /* Each writer keeps mostly to its own bands, so that a shard is not always shared. */
    int band =
        roll(c, 6) ? (int)(roll(c, BANDS / 2) * 2 + (m->role != WRITER)) : (int)roll(c, BANDS);
    upw_write_options options = some_options(c);
    bool waits = !options.no_wait && options.durability != UPW_DURABILITY_ASYNC;
    upw_write_result result = {sizeof result};
    int64_t version = band_log_begin(&c->log, band, m->handle, waits);
    char what[64];
    snprintf(what, sizeof what, "band %d version %" PRId64 " at durability %d%s", band, version,
             options.durability, waits ? "" : ", not waiting");
    trace(m, "%s", what);
    upw_status rc = band_write_with(m->actor.table, band, version, options, &result);
    bool refused = rc != UPW_OK && rc != UPW_OUTCOME_UNKNOWN && !sim_is_dead(m->actor.store);
    band_log_return(&c->log, band, version, refused);
    if (write_succeeded(m, what, options, rc) && !waits) {
        if (roll(c, 2)) return;
        rc = upw_wait(m->actor.table, result.ticket, &test_err);
        write_succeeded(m, "wait", options, rc);
    }
    if (rc == UPW_OK)
        band_log_bind(&c->log, band, version, options.durability == UPW_DURABILITY_SYNC,
                      m->power_losses);
    else
        maybe_close_writers(m);
}

static void read_bands(member *m) {
    crowd *c = m->crowd;
    bool writes = m->role <= RIVAL;
    band_read read = {now_ns(c), writes};
    trace(m, "read");
    upw_status rc = bands_read(m->actor.table, roll(c, BAND_READS), read.versions);
    if (!succeeded(m, "read", rc, &test_err) || sim_is_dead(m->actor.store) ||
        sim_power_losses(c->disk) != m->power_losses)
        return;
    band_log_check(&c->log, &read);
    if (!roll(c, 4)) succeeded(m, "check", table_check(m->actor.table, &test_err), &test_err);
    /* What one process has read from the store, the next must read too. */
    for (int band = 0; !writes && band < BANDS; band++)
        band_log_bind(&c->log, band, read.versions[band], false, m->power_losses);
}

static void read_rows(member *m) {
    crowd *c = m->crowd;
    if (c->plan.trails)
        succeeded(
            m, "read",
            trails_read(&c->trails, &m->actor, (unsigned)roll(c, TRAIL_ROWS + 1), m->power_losses),
            &test_err);
    else
        read_bands(m);
}

static upw_status merge_eagerly(upw_table *t, upw_error *err) {
    return merge_fragments(&t->committer, MERGE_EAGER, err);
}

static upw_status collect_old_garbage(upw_table *t, upw_error *err) {
    return upw_gc(t, NULL, NULL, err);
}

/* Another may have added or dropped it first. */
static upw_status toggle_column(upw_table *t, upw_error *err) {
    upw_schema *added;
    OK(upw_schema_parse("extra int32", &added, err));
    upw_status rc = upw_add_columns(t, NULL, added, err);
    if (rc == UPW_INVALID || rc == UPW_EXISTS) rc = upw_drop_column(t, "extra", err);
    upw_schema_free(added);
    return rc == UPW_INVALID && strstr(err->message, "extra") ? UPW_OK : rc;
}

static void do_chore(member *m) {
    /* The first few claim no shard. */
    enum { COMPACTOR_CHORES = 5 };
    static const struct {
        const char *name;
        upw_status (*run)(upw_table *, upw_error *);
    } chores[] = {{"compact", upw_compact},
                  {"compact", upw_compact},
                  {"merge", merge_eagerly},
                  {"gc", collect_old_garbage},
                  {"gc all", collect_all_garbage},
                  {"flush", upw_flush},
                  {"flush", upw_flush},
                  {"flush", upw_flush},
                  {"optimize", upw_optimize},
                  {"maintain", upw_maintain},
                  {"column", toggle_column},
                  {"close writers", upw_close_writers}};
    size_t which = roll(m->crowd, m->role == COMPACTOR ? COMPACTOR_CHORES : COUNT_OF(chores));
    trace(m, "%s", chores[which].name);
    succeeded(m, chores[which].name, chores[which].run(m->actor.table, &test_err), &test_err);
}

static void take_step(member *m) {
    uint64_t kind = roll(m->crowd, 10);
    if (m->role == READER || kind < 2)
        read_rows(m);
    else if (m->role == COMPACTOR || kind < 4)
        do_chore(m);
    else
        (m->crowd->plan.trails ? update_trails : write_band)(m);
    table_status status;
    table_get_status(m->actor.table, &status);
    if (status.background_error.code != UPW_OK)
        succeeded(m, "background", status.background_error.code, &status.background_error);
}

/* ---- Processes ---- */

static void *serve(void *context) {
    member *m = context;
    crowd *c = m->crowd;
    while (!sim_is_dead(m->actor.store) && m->steps_left-- > 0 && c->steps_left-- > 0) {
        take_step(m);
        sim_advance(c->disk, some_ns(c, 17) * (m->role == WRITER ? 1 : 4));
    }
    return NULL;
}

static upw_status open_member(member *m) {
    crowd *c = m->crowd;
    upw_open_options options = {sizeof options, .threads = 1, .log = trace_log, .log_context = m};
    options.read_only = m->role == READER;
    options.manual_maintenance = !roll(c, 4);
    options.takeover = c->has_takeovers && m->role == RIVAL && roll(c, 2);
    options.busy_timeout_ms = 30;
    options.memtable_bytes = roll(c, 2) ? 1024 << roll(c, 3) : 0;
    options.retention_seconds = roll(c, 2) ? 1 : 0;
    m->handle = ++c->handles;
    m->steps_left = 1 + (int64_t)roll(c, 60);
    m->power_losses = sim_power_losses(c->disk);
    OK(sim_open(c->disk, &m->actor.store, &test_err));
    sim_set_hook(m->actor.store, before_call, m);
    TRY(table_open(m->actor.store, sim_env(c->disk), &options, &m->actor.table, &test_err));
    if (roll(c, 4)) m->actor.table->committer.quick_merge_bytes = 0; /* As if it were large. */
    return UPW_OK;
}

static void *live(void *context) {
    member *m = context;
    crowd *c = m->crowd;
    scheduler_join_group(m);
    while (c->steps_left-- > 0) {
        pthread_t clients[MAX_CLIENTS - 1];
        if (succeeded(m, "open", open_member(m), &test_err)) {
            read_rows(m);
            size_t more = roll(c, m->role <= RIVAL ? MAX_CLIENTS : 2);
            for (size_t i = 0; i < more; i++) OK(thread_start(&clients[i], serve, m, &test_err));
            serve(m);
            while (more) thread_join(clients[--more]);
            c->crashes += m->role <= RIVAL && sim_is_dead(m->actor.store);
        }
        succeeded(m, "close", actor_close(&m->actor), &test_err);
        sim_advance(c->disk, some_ns(c, m->role == RIVAL ? 20 : 16));
    }
    scheduler_leave_group();
    return NULL;
}

/* ---- The beginning and the end ---- */

static void create_bands(crowd *c) {
    upw_schema *columns;
    actor first;
    OK(upw_schema_parse(BAND_COLUMNS, &columns, &test_err));
    OK(sim_create_table(c->disk, columns,
                        roll(c, 4) ? bands_options(roll(c, 2)) : bands_options_keyed_by_band()));
    OK(actor_open(c->disk, (upw_open_options){.manual_maintenance = true}, &first));
    bands_fill(first.table);
    OK(actor_close(&first));
    upw_schema_free(columns);
}

/* A committer may sleep through a clean-up, put its version among the removed ones, and die before
 * withdrawing it. If a call made it, it looks like history, and names files that have gone. */
static upw_status refuse_damage(void *context, const char *path, const char *problem,
                                bool rebuildable, upw_error *err) {
    const crowd *c = context;
    bool is_excused = c->plan.faults && c->has_late_commit && !strstr(path, "_mem_wal") &&
                      strstr(problem, "does not exist");
    return rebuildable || is_excused ? UPW_OK : FAIL(err, UPW_CORRUPT, "%s: %s", path, problem);
}

/* Checks every row, and then writes it, which sets torn tails aside. */
static void read_and_write_all(crowd *c, const actor *last, int64_t versions[BANDS]) {
    uint64_t power_losses = sim_power_losses(c->disk);
    if (c->plan.trails) {
        OK(trails_read(&c->trails, last, TRAIL_ROWS, power_losses));
        OK(trails_update(&c->trails, last, ALL_TRAILS, (upw_write_options){0}, power_losses));
        return;
    }
    band_read read = {now_ns(c)};
    OK(bands_read(last->table, roll(c, BAND_READS), read.versions));
    band_log_check(&c->log, &read);
    for (int band = 0; band < BANDS; band++)
        OK(band_write(last->table, band, versions[band] = read.versions[band] + 1,
                      UPW_DURABILITY_SYNC));
}

/* Rule C1 of wal/fence.h, which only other tools' writers depend on. A power loss may take one that
 * was not synced, but takes those writers too. */
static void check_sentinels(const actor *last) {
    snapshot *s = current_get(&last->table->current);
    for (const shard_view *sv = s->shards.at; sv < END_OF(s->shards.at, s->shards.count); sv++) {
        bool stays = !sv->log.fence_position;
        if (!stays)
            OK(wal_has_entry(last->store, snapshot_address(s, sv), sv->log.fence_position, &stays,
                             &test_err));
        if (!stays) fail_msg("the sentinel at %" PRIu64 " is gone", sv->log.fence_position);
    }
    snapshot_unref(s);
}

/* Left in peace, the table is whole, takes writes and can be tidied. */
static void check_aftermath(crowd *c) {
    sim_set_capacity(c->disk, UINT64_MAX);
    if (c->plan.faults) sim_lose_power(c->disk);
    actor last;
    int64_t written[BANDS], versions[BANDS];
    OK(actor_open(c->disk, (upw_open_options){.manual_maintenance = true}, &last));
    read_and_write_all(c, &last, written);

    /* This takes any version that a late committer has put among those that were cleaned up. */
    sim_advance(c->disk, 600 * NS_PER_SECOND);
    OK(upw_maintain(last.table, &test_err));
    OK(verify_table(last.store, &(verify_request){refuse_damage, c}, &(verify_totals){0},
                    &test_err));
    OK(upw_optimize(last.table, &test_err));
    OK(collect_all_garbage(last.table, &test_err));
    if (!c->plan.faults) check_sentinels(&last);
    if (c->plan.trails) {
        OK(trails_read(&c->trails, &last, TRAIL_ROWS, sim_power_losses(c->disk)));
    } else {
        OK(bands_read(last.table, roll(c, BAND_READS), versions));
        assert_memory_equal(versions, written, sizeof versions);
    }
    OK(actor_close(&last));
}

sim_outcome crowd_run(uint64_t seed, story_plan plan) {
    crowd c = {seed, test_setting("UPWELL_TRACE", 0), .plan = plan, .steps_left = plan.steps};
    c.disk = sim_disk_new(seed);
    c.calls_per_fault = 16 << roll(&c, 4);
    c.calls_per_stop = 16 << roll(&c, 5);
    c.has_takeovers = roll(&c, 2);
    if (plan.trails)
        trails_init(&c.trails, c.disk, (uint32_t[]){0, 0, 2, 6}[roll(&c, 4)]);
    else
        create_bands(&c);
    sim_settle(c.disk);
    if ((c.is_remote = !roll(&c, 4))) sim_act_as_object_store(c.disk);
    band_log_init(&c.log, c.disk);
    c.began_ns = now_ns(&c);

    scheduler_start(sim_env(c.disk), seed);
    member members[ROLES];
    pthread_t threads[ROLES];
    for (role r = 0; r < ROLES; r++) {
        members[r] = (member){&c, r};
        OK(thread_start(&threads[r], live, &members[r], &test_err));
    }
    for (role r = 0; r < ROLES; r++) thread_join(threads[r]);
    check_aftermath(&c);
    scheduler_stop();
    sim_outcome outcome = {c.crashes, sim_digest(c.disk)};
    mem_free(c.entries.at);
    mem_free(c.removed_versions.at);
    band_log_free(&c.log);
    trails_free(&c.trails);
    sim_disk_free(c.disk);
    return outcome;
}
