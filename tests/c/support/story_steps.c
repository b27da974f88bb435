/* The things that a story's writer does. */
#include <stdio.h>
#include <string.h>

#include "support/story.h"

static bool may_have_written(story *s, upw_status rc) {
    return rc == UPW_OUTCOME_UNKNOWN || sim_is_dead(s->writer.store) ||
           strstr(test_err.message, "committed");
}

upw_status story_write(story *s, upw_table *t, const model_write *w) {
    story_trace(s, "%s", model_write_text(w).text);
    upw_write_result result;
    upw_status rc = model_write_send(&s->model, w, t, &result);
    if (rc != UPW_OK && !may_have_written(s, rc)) return rc;
    model_write_apply(&s->model, w, rc == UPW_OK ? &result : NULL);
    if (rc != UPW_OK)
        ledger_record(&s->ledger, &s->model, UPW_DURABILITY_ASYNC, true);
    else if (result.version) /* It went to the base table, as asked or for its size. */
        ledger_record(&s->ledger, &s->model, UPW_DURABILITY_SYNC, false);
    else
        ledger_record(&s->ledger, &s->model, w->options.durability, w->options.no_wait);
    if (rc == UPW_OK && t == s->writer.table) s->ticket = MAX(s->ticket, result.ticket);
    return rc;
}

upw_status story_wait(story *s) {
    story_trace(s, "wait");
    TRY(upw_wait(s->writer.table, s->ticket, &test_err));
    ledger_wait(&s->ledger);
    return UPW_OK;
}

/* ---- Keys that move to another region ---- */

static void follow_regions(story *s) {
    for (int key = 0; key < MODEL_KEYS; key++) {
        const model_row *row = &s->model.rows[key];
        if (row->live)
            s->model.moves[key] =
                (uint8_t)((row->cells[SLOT_REGION] + MODEL_REGIONS - key % MODEL_REGIONS) %
                          MODEL_REGIONS);
        if (s->sharded_on_region)
            s->ledger.shard_of[key] = (uint16_t)model_blank_row(&s->model, key).cells[SLOT_REGION];
    }
}

void story_settle_move(story *s) {
    if (!s->doubtful_move) return;
    s->doubtful_move = false;
    OK(upw_checkpoint(s->writer.table, &test_err));
    ledger_sync(&s->ledger);
    follow_regions(s);
}

/* The ledger follows each shard by itself, and so cannot follow a key that may be in either of two.
 * Where faults strike, the table is therefore durable before a move and after it, and the move is
 * of one row. */
static upw_status move_keys(story *s) {
    model_write w;
    do w = random_write(&s->seed, &s->model);
    while (w.kind > WRITE_MERGE || w.kind == WRITE_DELETE || !w.count);
    if (s->plan.faults) {
        story_trace(s, "flush");
        TRY(upw_flush(s->writer.table, &test_err));
        ledger_sync(&s->ledger);
        w.count = 1;
        w.deletes_unmatched = w.options.no_wait = false;
        w.inserts = true;
        w.options.durability = UPW_DURABILITY_SYNC;
    }
    for (size_t i = 0; i < w.count; i++)
        w.rows[i].cells[SLOT_REGION] = (int32_t)random_below(&s->seed, MODEL_REGIONS);
    story_trace(s, "to other regions:");
    upw_status rc = story_write(s, s->writer.table, &w);
    s->doubtful_move = rc != UPW_OK;
    if (rc == UPW_OK) follow_regions(s);
    return rc;
}

/* ---- Columns and indexes ---- */

/* There are few names, so that a dropped or renamed column's soon comes back. */
static const char *unused_name(story *s) {
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i"};
    for (;;) {
        const char *name = names[random_below(&s->seed, COUNT_OF(names))];
        bool used = false;
        for (model_slot slot = 0; slot < SLOTS; slot++)
            used |= s->model.names[slot] && strcmp(s->model.names[slot], name) == 0;
        if (!used) return name;
    }
}

static void adopt_columns(story *s) {
    for (model_slot slot = 0; slot < SLOTS; slot++) {
        s->model.names[slot] = s->doubtful.names[slot];
        if (s->model.names[slot]) continue;
        ledger_clear_slot(&s->ledger, slot);
        for (int key = 0; key < MODEL_KEYS; key++)
            if (s->model.rows[key].live) s->model.rows[key].cells[slot] = NULL_CELL;
    }
    s->doubtful = (model){0};
}

void story_settle_columns(story *s) {
    if (!s->doubtful.names[SLOT_ID]) return;
    /* The ledger follows rows alone, so the columns must not go back with a later power loss. */
    sim_settle(s->disk);
    if (model_has_columns_of(&s->doubtful, s->writer.table)) adopt_columns(s);
    s->doubtful = (model){0};
}

static upw_status change_columns(story *s) {
    model_slot slot = (model_slot)random_below(&s->seed, SLOTS);
    const char *before = s->model.names[slot];
    bool drops = before && slot > SLOT_NUMBER && one_in(&s->seed, 2);
    const char *after = drops ? NULL : unused_name(s);
    story_trace(s, "column %d: %s to %s", slot, before ? before : "none", after ? after : "none");
    s->doubtful = s->model;
    s->doubtful.names[slot] = after;
    upw_status rc;
    if (drops) {
        rc = upw_drop_column(s->writer.table, before, &test_err);
    } else if (before) {
        upw_column_change change = {sizeof change, .rename = after};
        rc = upw_alter_column(s->writer.table, before, &change, &test_err);
    } else {
        upw_schema *added = model_schema(&s->doubtful, SLOT_BIT(slot));
        rc = upw_add_columns(s->writer.table, NULL, added, &test_err);
        upw_schema_free(added);
    }
    if (rc == UPW_OK) adopt_columns(s);
    return rc;
}

static upw_status change_index(story *s) {
    model_slot slot = random_slot(&s->seed, model_columns(&s->model));
    char name[16];
    snprintf(name, sizeof name, "index_%d", slot);
    if (one_in(&s->seed, 4)) {
        story_trace(s, "drop %s", name);
        upw_status rc = upw_drop_index(s->writer.table, name, &test_err);
        return rc == UPW_NOT_FOUND ? UPW_OK : rc;
    }
    upw_index index = {sizeof index, UPW_INDEX_SCALAR, s->model.names[slot], name, .replace = true};
    if (slot == SLOT_TEXT) index.type = UPW_INDEX_TEXT;
    if (slot == SLOT_VECTOR) {
        index.type = UPW_INDEX_VECTOR;
        index.metric = UPW_METRIC_L2 + (upw_metric)random_below(&s->seed, 3);
    }
    story_trace(s, "create %s", name);
    return upw_create_index(s->writer.table, &index, &test_err);
}

/* ---- Maintenance ---- */

upw_status story_maintain(story *s) {
    static const struct {
        const char *name;
        upw_status (*run)(upw_table *, upw_error *);
        bool syncs;
    } chores[] = {
        {"flush", upw_flush, true},       {"flush", upw_flush, true},
        {"compact", upw_compact},         {"checkpoint", upw_checkpoint, true},
        {"optimize", upw_optimize, true}, {"gc", collect_all_garbage},
        {"maintain", upw_maintain},       {"close writers", upw_close_writers},
    };
    size_t which = random_below(&s->seed, COUNT_OF(chores));
    story_trace(s, "%s", chores[which].name);
    TRY(chores[which].run(s->writer.table, &test_err));
    if (chores[which].run == upw_close_writers) ledger_wait(&s->ledger);
    if (chores[which].syncs) ledger_sync(&s->ledger);
    if (chores[which].run == upw_checkpoint && !s->plan.faults && !s->plan.rivals)
        model_check_all(&s->model, s->writer.table, UPW_TIERS_BASE);
    return UPW_OK;
}

/* Tags the table, writes to it, and takes the writes back. */
static upw_status restore_a_tag(story *s) {
    upw_table *t = s->writer.table;
    uint64_t version;
    story_trace(s, "tag");
    TRY(upw_table_version(t, &version, &test_err));
    TRY(upw_create_tag(t, "before", version, &test_err));
    ledger_sync(&s->ledger);
    model tagged = s->model;
    while (!ledger_is_full(&s->ledger) && !one_in(&s->seed, 3)) {
        model_write w = random_write(&s->seed, &s->model);
        TRY(one_in(&s->seed, 3) ? story_maintain(s) : story_write(s, t, &w));
    }
    story_trace(s, "restore");
    TRY(upw_restore(t, 0, "before", 0, NULL, &test_err));
    s->model = tagged;
    ledger_sync(&s->ledger);
    ledger_record(&s->ledger, &s->model, UPW_DURABILITY_SYNC, false);
    return upw_drop_tag(t, "before", &test_err);
}

upw_status story_act(story *s) {
    uint64_t roll = random_below(&s->seed, 100);
    if (roll < 4) return change_columns(s);
    if (roll < 8) return change_index(s);
    if (roll < 11) return story_wait(s);
    if (roll < 30) return story_maintain(s);
    if (roll < 36 && s->model.key_kind != KEY_COMPOSITE) return move_keys(s);
    /* The ledger cannot allow for both outcomes of a restore; test_replace.c has its faults. */
    if (roll >= 97 && !s->plan.faults && !s->plan.rivals) return restore_a_tag(s);
    model_write w = random_write(&s->seed, &s->model);
    return story_write(s, s->writer.table, &w);
}
