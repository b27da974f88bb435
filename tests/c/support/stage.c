#include "support/stage.h"

#include <pthread.h>
#include <string.h>

/* An object store is called from several threads at once, and all of them must stop. */
static pthread_mutex_t hook_lock;

void stage_begin_with(stage *s, void **state, const char *columns, const upw_write_spec *spec,
                      uint64_t seed) {
    *s = (stage){.watched = "/wal/"};
    pthread_mutex_init(&hook_lock, NULL); /* A failed test may have left it locked. */
    pairs *p = &s->pairs;
    pairs_init(p, columns, seed);
    if (spec) {
        OK(upw_unset_write_spec(p->writer.table, &test_err));
        OK(upw_set_write_spec(p->writer.table, spec, &test_err));
    }
    if (*state) sim_act_as_object_store(p->disk);
    OK(pairs_restart(p));
    s->first = p->writer.table;
    s->rival = pairs_open_other(p, (upw_open_options){0});
}

void stage_begin(stage *s, void **state, uint32_t buckets) {
    upw_write_spec spec = {sizeof spec, UPW_SHARD_BUCKET, "id", buckets};
    stage_begin_with(s, state, NULL, buckets ? &spec : NULL, 1);
}

static void act_when_due(void *context, sim_call call, const char *path) {
    stage *s = context;
    pthread_mutex_lock(&hook_lock);
    bool is_put = call == SIM_PUT && strstr(path, s->watched);
    bool is_due = s->calls_left ? !--s->calls_left : s->after_put ? s->puts > 0 : is_put;
    if (is_put && !s->puts++) s->entry = store_join("", "%s", path);
    if (is_due && s->action) {
        stage_action *action = s->action;
        s->action = NULL;
        action(s);
    }
    pthread_mutex_unlock(&hook_lock);
}

void stop_before_put(stage *s, stage_action *action) {
    s->action = action;
    sim_set_hook(s->pairs.writer.store, act_when_due, s);
}

void stop_after_put(stage *s, stage_action *action) {
    s->after_put = true;
    stop_before_put(s, action);
}

void stop_at_call(stage *s, uint64_t n, stage_action *action) {
    s->calls_left = n;
    stop_before_put(s, action);
}

bool was_stopped(stage *s) {
    sim_set_hook(s->pairs.writer.store, NULL, NULL);
    return !s->action;
}

void stage_end(stage *s, const char *rows) {
    expect_pairs(s->first, rows);
    expect_pairs(s->rival, rows);
    sim_lose_power(s->pairs.disk);
    OK(pairs_restart(&s->pairs));
    expect_pairs(s->pairs.writer.table, rows);
    pairs_free(&s->pairs);
}

uint64_t add_one(upw_table *t, const char *where) {
    upw_write_result result = {sizeof result};
    OK(upw_update(t, where, &(upw_setting){"v", "v + 1"}, 1, NULL, &result, &test_err));
    assert_int_equal(result.rows, result.updated);
    return result.updated;
}
