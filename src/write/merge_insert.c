/* The batch is the source and the table the target. A merge-insert behaves as if the source's rows
 * were applied one at a time, but works in rounds: the first row of every group of matching rows,
 * then every second row, and so on. A condition is thus evaluated once per round. The rounds only
 * fill in slots, from which merge_insert_rows.h then makes the rows. */
#include "write/merge_insert.h"

#include "arrow/named.h"
#include "base/interrupt.h"
#include "write/attempts.h"
#include "write/input.h"
#include "write/merge_insert_rows.h"
#include "write/read_modify_write.h"

static upw_status source_init(source *s, const catalog *c, const merge_insert_request *request,
                              upw_error *err) {
    s->schema = c->schema;
    TRY(ALLOC(s->present, catalog_column_count(c), err));
    if (!request->merge.replace_whole_rows) TRY(input_named(c, request->given, &s->named, err));
    TRY(input_conform_named(c, request->given, s->named, s->present, &s->rows, err));
    for (size_t i = 0; i < catalog_column_count(c) && !s->missing; i++)
        if (!s->present[i] && !catalog_column(c, i)->nullable) s->missing = catalog_column(c, i);
    return UPW_OK;
}

static void source_free(source *s) {
    array_unref(s->rows);
    array_unref(s->named);
    mem_free(s->present);
}

static upw_status choose_columns(const write_call *call, const catalog *c, const upw_merge *merge,
                                 const source *from, matching *out, upw_error *err) {
    TRY(matching_init(out, c, merge->on, merge->on_count, err));
    if (!out->by_key && c->key_count && call_uses_log(call, c))
        return FAIL(
            err, UPW_INVALID,
            "under a write spec `on` must be the primary key, which starts with '%s'; leave "
            "it out, or set use_lsm(false)",
            catalog_column(c, c->key[0])->name);
    for (size_t i = 0; i < out->count; i++)
        if (!from->present[out->positions[i]])
            return FAIL(err, UPW_INVALID, "column '%s' is missing, and rows are matched on it",
                        catalog_column(c, out->positions[i])->name);
    return UPW_OK;
}

static upw_status check_condition_columns(const merge_insert *m, upw_error *err) {
    const field *root = &m->source->schema->root;
    size_t count;
    const uint32_t *read = expr_columns(m->update_if, &count);
    for (size_t i = 0; i < count; i++)
        if (read[i] >= root->child_count && !m->source->present[read[i] - root->child_count])
            return FAIL(err, UPW_INVALID, "the condition reads source.%s, which the batch lacks",
                        root->children[read[i] - root->child_count].name);
    return UPW_OK;
}

static upw_status compile_conditions(merge_insert *m, const write_call *call, upw_error *err) {
    const upw_merge *merge = &m->request->merge;
    expr_series series = {0};
    expr_input input = call_expr_input(call, m->out->snapshot->catalog, &series);
    upw_status rc = UPW_OK;
    if (merge->update_if) {
        input.text = merge->update_if;
        input.source = input.schema;
        CHECK(expr_compile_filter(&input, &m->update_if, err));
        CHECK(check_condition_columns(m, err));
    }
    if (merge->delete_if) {
        input.text = merge->delete_if;
        input.source = NULL;
        CHECK(expr_compile_filter(&input, &m->delete_if, err));
    }
done:
    return expr_series_conclude(&input, rc, err);
}

/* Of several copies of a key only the last gets a slot; collect_superseded sees to the others. */
static upw_status make_slots(merge_insert *m, upw_error *err) {
    size_t rows = m->source->rows->length;
    TRY(VEC_RESERVE(m->slots, rows, err));
    while (m->slots.count < rows)
        m->slots.at[m->slots.count++] = (slot){.source = NO_ROW, .next = NO_ROW};
    for (size_t i = 0; i < m->matching.found.count; i++) {
        key_row match = m->matching.found.at[i];
        slot earlier = m->slots.at[match.key];
        slot found = {{match.view, match.row}, NO_ROW, NO_ROW, true, true, true};
        if (earlier.stored && !m->matching.by_key) {
            if (m->slots.count >= NO_ROW) return FAIL(err, UPW_LIMIT, "too many rows match");
            found.next = (uint32_t)m->slots.count;
            TRY(VEC_PUSH(m->slots, earlier, err));
        }
        m->slots.at[match.key] = found;
    }
    return UPW_OK;
}

static upw_status make_overlays(merge_insert *m, upw_error *err) {
    const field *root = &m->source->schema->root;
    for (uint32_t i = 0; m->source->named && i < root->child_count; i++) {
        const array *named = named_child(m->source->named, i);
        if (!named || !m->source->present[i]) continue;
        if (!m->overlays) TRY(NEW(m->overlays, root->child_count, err));
        TRY(VEC_PUSH(m->overlaid, i, err));
        TRY(overlay_init(&m->overlays[i], &root->children[i], m->source->rows->children[i], named,
                         m->slots.count, err));
    }
    return UPW_OK;
}

/* Tests `rows` of this round's updates, from `first` on. */
static upw_status test_updates(const merge_insert *m, size_t first, size_t rows, uint64_t *passing,
                               upw_error *err) {
    const field *root = &m->source->schema->root;
    size_t width = root->child_count, count;
    TRY(interrupt_check(err));
    const uint32_t *read = expr_columns(m->update_if, &count);
    array *columns;
    TRY(array_new_struct(2 * width, rows, &columns, err));
    upw_status rc;
    for (size_t i = 0; i < count; i++) {
        size_t position = read[i] % width;
        array **to = &columns->children[read[i]];
        if (read[i] < width)
            CHECK(merge_insert_slot_values(m, position, m->update_slots.at + first, rows, to, err));
        else
            CHECK(array_take(&root->children[position], m->source->rows->children[position],
                             m->update_rows.at + first, rows, to, err));
    }
    rc = expr_filter(m->update_if, columns->children, rows, NULL, passing, err);
done:
    array_unref(columns);
    return rc;
}

static upw_status write_slot(merge_insert *m, uint32_t at, uint32_t row, bool keep,
                             upw_error *err) {
    const field *missing = m->source->missing;
    slot *s = &m->slots.at[at];
    if (!keep && missing)
        return merge_insert_refuse_missing(m, (size_t)(missing - m->source->schema->root.children),
                                           missing, row,
                                           s->live ? "replaces a row whole" : "is new", err);
    for (size_t i = 0; i < m->overlaid.count; i++) {
        overlay *o = &m->overlays[m->overlaid.at[i]];
        if (!keep) overlay_reset(o, at);
        overlay_apply(o, at, row);
    }
    s->source = row;
    s->inherits &= keep;
    s->live = true;
    return UPW_OK;
}

static upw_status apply_updates(merge_insert *m, upw_error *err) {
    size_t count = m->update_rows.count;
    uint64_t *passing = NULL;
    upw_status rc = UPW_OK;
    if (m->update_if && count) {
        TRY(NEW(passing, bit_words(count), err));
        for (size_t first = 0; first < count; first += MAX_PIECE_ROWS)
            CHECK(test_updates(m, first, MIN(count - first, MAX_PIECE_ROWS), passing + first / 64,
                               err));
    }
    for (size_t i = 0; i < count; i++) {
        if (passing && !bit_get(passing, i)) continue;
        CHECK(write_slot(m, m->update_slots.at[i], m->update_rows.at[i], m->partial, err));
        m->out->updated++;
    }
done:
    m->update_slots.count = m->update_rows.count = 0;
    mem_free(passing);
    return rc;
}

/* Deletes and inserts at once, and leaves updates for apply_updates. */
static upw_status apply_row(merge_insert *m, uint32_t row, upw_error *err) {
    const upw_merge *merge = &m->request->merge;
    for (uint32_t at = m->matching.groups.first[row]; at != NO_ROW; at = m->slots.at[at].next) {
        slot *s = &m->slots.at[at];
        if (input_deletes(m->request->given, row)) {
            m->out->deleted += s->live;
            s->live = s->inherits = false;
            s->source = NO_ROW;
        } else if (s->live && merge->update_matched) {
            TRY(VEC_PUSH(m->update_slots, at, err));
            TRY(VEC_PUSH(m->update_rows, row, err));
        } else if (!s->live && merge->insert_unmatched) {
            TRY(write_slot(m, at, row, false, err));
            m->out->inserted++;
        }
    }
    return UPW_OK;
}

static upw_status apply_rounds(merge_insert *m, upw_error *err) {
    const groups *g = &m->matching.groups;
    uint32_t *round;
    size_t count = 0;
    TRY(ALLOC(round, g->count, err));
    for (uint32_t row = 0; row < m->source->rows->length; row++)
        if (g->first[row] == row) round[count++] = row;
    upw_status rc = UPW_OK;
    while (count) {
        size_t kept = 0;
        CHECK(interrupt_check(err));
        for (size_t i = 0; i < count; i++) {
            CHECK(apply_row(m, round[i], err));
            if (g->next[round[i]] != NO_ROW) round[kept++] = g->next[round[i]];
        }
        CHECK(apply_updates(m, err));
        count = kept;
    }
done:
    mem_free(round);
    return rc;
}

static bool slot_changed(const slot *s) {
    return !s->live || s->source != NO_ROW;
}

static upw_status collect_superseded(merge_insert *m, upw_error *err) {
    for (size_t i = 0; i < m->slots.count; i++) {
        const slot *s = &m->slots.at[i];
        if (!s->stored || !slot_changed(s)) continue;
        row_refs *list = s->live ? &m->replaced : &m->removed;
        TRY(VEC_PUSH(*list, s->place, err));
    }
    for (size_t i = 0; m->matching.by_key && i < m->matching.found.count; i++) {
        key_row match = m->matching.found.at[i];
        const slot *s = &m->slots.at[match.key];
        row_ref copy = {match.view, match.row};
        if (slot_changed(s) && (copy.view != s->place.view || copy.row != s->place.row))
            TRY(VEC_PUSH(m->replaced, copy, err));
    }
    return UPW_OK;
}

static upw_status find_unmatched(merge_insert *m, upw_error *err) {
    TRY(selected_find(m->out->snapshot, m->delete_if, &m->unmatched, err));
    for (size_t i = 0; i < m->matching.found.count; i++) {
        key_row match = m->matching.found.at[i];
        selected_leave_out(&m->unmatched, (row_ref){match.view, match.row});
    }
    m->out->deleted += m->unmatched.count;
    return UPW_OK;
}

static upw_status remove_old_rows(merge_insert *m, upw_error *err) {
    TRY(collect_superseded(m, err));
    TRY(write_set_remove(m->out, m->replaced.at, m->replaced.count, ROWS_REPLACED, err));
    TRY(write_set_remove(m->out, m->removed.at, m->removed.count, 0, err));
    if (!m->request->merge.delete_unmatched_by_source) return UPW_OK;
    TRY(find_unmatched(m, err));
    return write_set_remove_selected(m->out, &m->unmatched, m->delete_if ? ROWS_FILTERED : 0, err);
}

static upw_status run_merge_insert(merge_insert *m, const write_call *call, upw_error *err) {
    const snapshot *s = m->out->snapshot;
    TRY(choose_columns(call, s->catalog, &m->request->merge, m->source, &m->matching, err));
    TRY(compile_conditions(m, call, err));
    TRY(matching_run(&m->matching, s, m->source->rows, err));
    TRY(make_slots(m, err));
    TRY(make_overlays(m, err));
    TRY(apply_rounds(m, err));
    TRY(remove_old_rows(m, err));
    return merge_insert_add_rows(m, err);
}

typedef struct prepared_merge_insert {
    const merge_insert_request *request;
    source source; /* For the schema that the attempt began with. */
} prepared_merge_insert;

static upw_status work_out_merge_insert(const write_call *call, const void *request, write_set *out,
                                        upw_error *err) {
    const prepared_merge_insert *prepared = request;
    merge_insert m = {prepared->request, &prepared->source,
                      !prepared->request->merge.replace_whole_rows, out};
    source newer = {0};
    upw_status rc;
    if (m.source->schema != out->snapshot->catalog->schema) {
        CHECK(source_init(&newer, out->snapshot->catalog, m.request, err));
        m.source = &newer;
    }
    rc = run_merge_insert(&m, call, err);
done:
    matching_free(&m.matching);
    expr_free(m.update_if);
    expr_free(m.delete_if);
    for (size_t i = 0; i < m.overlaid.count; i++) overlay_free(&m.overlays[m.overlaid.at[i]]);
    mem_free(m.overlays);
    mem_free(m.overlaid.at);
    mem_free(m.slots.at);
    mem_free(m.update_slots.at);
    mem_free(m.update_rows.at);
    mem_free(m.replaced.at);
    mem_free(m.removed.at);
    selected_free(&m.unmatched);
    source_free(&newer);
    return rc;
}

/* Whether the batch tells which shards the merge-insert touches. */
static bool can_route(const catalog *c, const prepared_merge_insert *prepared) {
    return c->shard_key >= 0 && prepared->source.present[c->shard_column] &&
           !prepared->request->merge.delete_unmatched_by_source;
}

upw_status merge_insert_attempt(write_call *call, const catalog *c,
                                const merge_insert_request *request, upw_error *err) {
    prepared_merge_insert prepared = {request};
    upw_status rc = source_init(&prepared.source, c, prepared.request, err);
    if (rc == UPW_OK) {
        write_extent extent = {can_route(c, &prepared) ? prepared.source.rows : NULL,
                               prepared.request->given->rows};
        read_modify_write w = {call, c, extent};
        while (read_modify_write_next(&w, &rc, err))
            rc = work_out_merge_insert(call, &prepared, &w.write_set, err);
    }
    source_free(&prepared.source);
    return rc;
}
