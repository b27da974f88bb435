/* Random writes, made once through the public calls and once, a row at a time, in the model. */
#include <stdio.h>

#include "support/model.h"

static void draw_rows(uint64_t *seed, const model *m, model_write *w) {
    w->slots = model_columns(m);
    if (one_in(seed, 3)) w->slots &= (unsigned)random_next(seed) | (SLOT_BIT(SLOT_TEXT) - 1);
    if (w->kind == WRITE_DELETE && one_in(seed, 2)) w->slots = model_key_columns(m);
    w->count = random_below(seed, one_in(seed, 8) ? MODEL_KEYS : 5) + !one_in(seed, 30);
    for (size_t i = 0; i < w->count; i++) {
        w->rows[i] = model_blank_row(m, (int)random_below(seed, MODEL_KEYS));
        for (model_slot slot = SLOT_NUMBER; slot < SLOTS; slot++)
            if (w->slots & SLOT_BIT(slot)) w->rows[i].cells[slot] = random_cell(seed, slot);
        w->deletes[i] = w->kind == WRITE_DELETE || (w->kind == WRITE_STREAM && one_in(seed, 3));
    }
}

model_write random_write(uint64_t *seed, const model *m) {
    static const model_write_kind kinds[] = {
        WRITE_UPSERT, WRITE_UPSERT, WRITE_UPSERT, WRITE_UPSERT, WRITE_UPSERT, WRITE_DELETE,
        WRITE_STREAM, WRITE_STREAM, WRITE_MERGE,  WRITE_MERGE,  WRITE_UPDATE, WRITE_DELETE_WHERE};
    model_write w = {.kind = kinds[random_below(seed, COUNT_OF(kinds))]};
    if (one_in(seed, 40)) w.kind = WRITE_OVERWRITE;
    w.options.struct_size = sizeof w.options;
    w.options.durability = UPW_DURABILITY_ASYNC + (upw_durability)random_below(seed, 3);
    w.options.no_wait = one_in(seed, 6);
    w.options.assume_pre_sharded = one_in(seed, 8);
    w.options.use_lsm = one_in(seed, 30) ? UPW_LSM_BYPASS : UPW_LSM_AUTO;
    w.updates = w.inserts = true;
    w.where = random_filter(seed, m);
    if (w.kind <= WRITE_OVERWRITE) {
        w.options.partial = w.kind != WRITE_OVERWRITE && one_in(seed, 3);
        draw_rows(seed, m, &w);
    }
    if (w.kind == WRITE_MERGE) {
        w.deletes_unmatched = one_in(seed, 6);
        w.updates = !one_in(seed, 3);
        w.inserts = !one_in(seed, 3) || !(w.updates || w.deletes_unmatched);
        w.only_if_greater = w.updates && one_in(seed, 2);
    }
    if (w.kind == WRITE_UPDATE) {
        unsigned fixed = SLOT_BIT(SLOT_ID) | SLOT_BIT(SLOT_REGION) | SLOT_BIT(SLOT_VECTOR);
        w.target = random_slot(seed, model_columns(m) & ~fixed);
        w.cell = random_cell(seed, w.target);
    }
    while (w.kind == WRITE_DELETE_WHERE && !w.where.count && !one_in(seed, 8))
        w.where = random_filter(seed, m);
    return w;
}

model_text model_write_text(const model_write *w) {
    static const char *const kinds[] = {"upsert",    "delete", "stream",      "merge",
                                        "overwrite", "update", "delete where"};
    static const char *const durabilities[] = {"", "async", "os", "sync"};
    model_text out;
    int size =
        snprintf(out.text, sizeof out.text, "%s, %s%s%s%s:", kinds[w->kind],
                 durabilities[w->options.durability], w->options.no_wait ? ", no wait" : "",
                 w->options.partial ? ", partial" : "", w->options.use_lsm ? ", base only" : "");
    for (size_t i = 0; i < w->count; i++)
        size +=
            sprintf(out.text + size, " %s%d", w->deletes[i] ? "-" : "", w->rows[i].cells[SLOT_ID]);
    if (!w->count) snprintf(out.text + size, sizeof out.text - size, " %.180s", w->where.sql.text);
    return out;
}

static upw_status send_merge(const model *m, const model_write *w, const upw_batch *rows,
                             upw_table *t, upw_write_result *result) {
    char condition[64];
    snprintf(condition, sizeof condition, "target.%s < source.%s", m->names[SLOT_NUMBER],
             m->names[SLOT_NUMBER]);
    upw_merge merge = {.struct_size = sizeof merge,
                       .update_matched = w->updates,
                       .insert_unmatched = w->inserts,
                       .delete_unmatched_by_source = w->deletes_unmatched,
                       .update_if = w->only_if_greater ? condition : NULL,
                       .delete_if = w->deletes_unmatched ? filter_sql(&w->where) : NULL,
                       .replace_whole_rows = !w->options.partial};
    return upw_merge_insert(t, rows, &merge, &w->options, result, &test_err);
}

static upw_status send_update(const model *m, const model_write *w, upw_table *t,
                              upw_write_result *result) {
    model_text value = model_literal(m, w->target, w->cell);
    if (w->target == SLOT_NUMBER) sprintf(value.text, "%s + 1", m->names[SLOT_NUMBER]);
    upw_setting assignment = {m->names[w->target], value.text};
    return upw_update(t, filter_sql(&w->where), &assignment, 1, &w->options, result, &test_err);
}

upw_status model_write_send(const model *m, const model_write *w, upw_table *t,
                            upw_write_result *result) {
    *result = (upw_write_result){.struct_size = sizeof *result};
    if (w->kind == WRITE_UPDATE) return send_update(m, w, t, result);
    if (w->kind == WRITE_DELETE_WHERE)
        return upw_delete_where(t, filter_sql(&w->where), &w->options, result, &test_err);
    upw_batch *rows = model_batch(m, w->slots, w->rows, w->count);
    upw_status rc;
    switch (w->kind) {
    case WRITE_UPSERT: rc = upw_upsert(t, rows, &w->options, result, &test_err); break;
    case WRITE_DELETE: rc = upw_delete_keys(t, rows, &w->options, result, &test_err); break;
    case WRITE_STREAM: rc = upw_apply(t, rows, w->deletes, &w->options, result, &test_err); break;
    case WRITE_OVERWRITE: rc = upw_overwrite(t, rows, &w->options, result, &test_err); break;
    default: rc = send_merge(m, w, rows, t, result);
    }
    upw_batch_free(rows);
    return rc;
}

static void remove_row(model_row *row, upw_write_result *counts) {
    counts->deleted += (uint64_t)row->live;
    *row = (model_row){0};
}

static void merge_row(const model_write *w, const model_row *source, model_row *target,
                      upw_write_result *counts) {
    if (!target->live) {
        if (w->inserts) *target = *source;
        counts->inserted += w->inserts;
        return;
    }
    int32_t before = target->cells[SLOT_NUMBER];
    bool greater = before != NULL_CELL && before < source->cells[SLOT_NUMBER];
    if (!w->updates || (w->only_if_greater && !greater)) return;
    for (model_slot slot = 0; slot < SLOTS; slot++)
        if (!w->options.partial || w->slots & SLOT_BIT(slot))
            target->cells[slot] = source->cells[slot];
    counts->updated++;
}

static void update_row(const model_write *w, model_row *row, upw_write_result *counts) {
    int32_t *cell = &row->cells[w->target];
    *cell = w->target == SLOT_NUMBER ? *cell + (*cell != NULL_CELL) : w->cell;
    counts->updated++;
}

void model_write_apply(model *m, const model_write *w, const upw_write_result *result) {
    upw_write_result counts = {0};
    bool in_batch[MODEL_KEYS] = {0};
    for (int key = 0; w->kind == WRITE_OVERWRITE && key < MODEL_KEYS; key++)
        remove_row(&m->rows[key], &counts);
    for (size_t i = 0; i < w->count; i++) {
        int key = model_key_of(m, &w->rows[i]);
        in_batch[key] = true;
        if (w->deletes[i])
            remove_row(&m->rows[key], &counts);
        else
            merge_row(w, &w->rows[i], &m->rows[key], &counts);
    }
    for (int key = 0; key < MODEL_KEYS; key++) {
        if (in_batch[key] || !filter_passes(&w->where, &m->rows[key])) continue;
        if (w->kind == WRITE_UPDATE) update_row(w, &m->rows[key], &counts);
        if (w->kind == WRITE_DELETE_WHERE || w->deletes_unmatched)
            remove_row(&m->rows[key], &counts);
    }
    if (w->kind == WRITE_OVERWRITE) { /* Each of its rows counts as new. */
        counts.inserted = w->count;
        counts.updated = 0;
    }
    bool is_blind = w->kind < WRITE_MERGE && w->options.use_lsm != UPW_LSM_BYPASS;
    /* A writer without a memtable does not count. */
    if (!result || (is_blind && !result->inserted && !result->updated && !result->deleted)) return;
    assert_int_equal(result->inserted, counts.inserted);
    assert_int_equal(result->updated, counts.updated);
    assert_int_equal(result->deleted, counts.deleted);
}
