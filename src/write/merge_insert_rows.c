#include "write/merge_insert_rows.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "write/embedded.h"
#include "write/new_keys.h"

static const overlay *overlay_of(const merge_insert *m, size_t position) {
    return m->overlays && m->overlays[position].field ? &m->overlays[position] : NULL;
}

upw_status merge_insert_refuse_missing(const merge_insert *m, size_t position, const field *missing,
                                       uint32_t row, const char *why, upw_error *err) {
    const field *f = &m->source->schema->root.children[position];
    TRY(embedded_check_absent(m->out->snapshot->catalog, position, err));
    if (missing == f)
        return FAIL(err, UPW_INVALID, "column '%s' is missing, and is not nullable, but row %u %s",
                    f->name, row, why);
    return FAIL(err, UPW_INVALID,
                "column '%s', row %u: its field '%s' is missing, is not nullable, and has no value "
                "to keep",
                f->name, row, missing->name);
}

/* Whether the slot keeps any of what its stored row has in that column. */
static bool reads_stored(const merge_insert *m, size_t position, uint32_t at) {
    const overlay *o = overlay_of(m, position);
    const slot *s = &m->slots.at[at];
    if (!s->inherits) return false;
    return o ? overlay_reads_stored(o, at) : s->source == NO_ROW || !m->source->present[position];
}

/* The column of those stored rows, in the order of their slots; or NULL if there is none. */
static upw_status gather_stored(const merge_insert *m, size_t position, const uint32_t *slots,
                                size_t count, array **out, upw_error *err) {
    upw_status rc = UPW_OK;
    row_refs places = {0};
    *out = NULL;
    for (size_t i = 0; i < count; i++)
        if (reads_stored(m, position, slots[i]))
            CHECK(VEC_PUSH(places, m->slots.at[slots[i]].place, err));
    if (places.count)
        rc = rows_gather(m->out->snapshot, position, places.at, places.count, out, err);
done:
    mem_free(places.at);
    return rc;
}

/* `old` is NULL, or has the slot's stored value in row `old_row`. */
static upw_status append_slot(const merge_insert *m, size_t position, uint32_t at, const array *old,
                              size_t old_row, builder *to, upw_error *err) {
    const overlay *o = overlay_of(m, position);
    const slot *s = &m->slots.at[at];
    if (old && (!o || o->origins[at] == ORIGIN_STORED))
        return builder_append_range(to, old, old_row, 1, err);
    if (o) {
        const field *missing = NULL;
        TRY(overlay_append(o, at, old, old_row, to, &missing, err));
        if (!missing) return UPW_OK;
        return merge_insert_refuse_missing(m, position, missing, s->source, "is new", err);
    }
    if (s->source == NO_ROW || !m->source->present[position])
        return builder_append_nulls(to, 1, err);
    return builder_append_range(to, m->source->rows->children[position], s->source, 1, err);
}

upw_status merge_insert_slot_values(const merge_insert *m, size_t position, const uint32_t *slots,
                                    size_t count, array **out, upw_error *err) {
    array *old;
    TRY(gather_stored(m, position, slots, count, &old, err));
    if (old && old->length == count && !overlay_of(m, position)) {
        *out = old;
        return UPW_OK;
    }
    builder b = {0};
    upw_status rc;
    CHECK(builder_init(&b, &m->source->schema->root.children[position], err));
    CHECK(builder_reserve(&b, count, err));
    for (size_t i = 0, used = 0; i < count; i++) {
        bool reads = reads_stored(m, position, slots[i]);
        CHECK(append_slot(m, position, slots[i], reads ? old : NULL, used, &b, err));
        used += reads;
    }
done:
    array_unref(old);
    return builder_conclude(&b, rc, out, err);
}

/* ---- The new rows ---- */

/* Which row of the batch last named a column of the slot, or NO_ROW. */
static uint32_t last_naming(const merge_insert *m, size_t position, uint32_t at) {
    const overlay *o = overlay_of(m, position);
    if (o) return o->origins[at] == ORIGIN_STORED ? NO_ROW : o->origins[at];
    return m->source->present[position] ? m->slots.at[at].source : NO_ROW;
}

/* Flags the columns of embeddings that the slot's rows wrote. Of two rows with one key, the second
 * must not change the text whose vector came with the first. */
static upw_status flag_embedded(const merge_insert *m, uint32_t at, bool *written, upw_error *err) {
    const catalog *c = m->out->snapshot->catalog;
    array *const *batch = m->source->rows->children;
    for (size_t i = 0; i < c->embeddings.list.count; i++) {
        const embedding *e = &c->embeddings.list.at[i];
        uint32_t text = last_naming(m, e->source, at), vector = last_naming(m, e->vector, at);
        written[e->source] = text != NO_ROW;
        written[e->vector] = vector != NO_ROW;
        if (text != NO_ROW && vector < text && !array_is_null(batch[e->vector], vector) &&
            !array_rows_equal(batch[e->source], text, batch[e->source], vector))
            return embedded_refuse_stale(c, e, err);
    }
    return UPW_OK;
}

/* For rows that wrote different columns. */
static upw_status check_each_embedding(const merge_insert *m, const uint32_t *slots,
                                       const array *rows, const row_ref *origins, upw_error *err) {
    bool *written;
    TRY(NEW(written, rows->child_count, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < rows->length && rc == UPW_OK; i++) {
        array *one;
        CHECK(flag_embedded(m, slots[i], written, err));
        CHECK(array_slice(rows, i, 1, &one, err));
        rc = embedded_check_changes(m->out->snapshot, one, written, &origins[i], err);
        array_unref(one);
    }
done:
    mem_free(written);
    return rc;
}

/* `slots` has the slot of each row. */
static upw_status check_embeddings(const merge_insert *m, const uint32_t *slots, const array *rows,
                                   upw_error *err) {
    row_ref *origins;
    TRY(ALLOC(origins, rows->length, err));
    for (size_t i = 0; i < rows->length; i++) {
        const slot *s = &m->slots.at[slots[i]];
        origins[i] = s->inherits ? s->place : NO_ORIGIN;
    }
    upw_status rc = m->overlays ? check_each_embedding(m, slots, rows, origins, err)
                                : embedded_check_changes(m->out->snapshot, rows, m->source->present,
                                                         origins, err);
    mem_free(origins);
    return rc;
}

/* The rows that these slots hold now. Where they are a run of the batch's, its columns are shared
 * rather than copied. */
static upw_status make_rows(const merge_insert *m, const uint32_t *slots, size_t count, array **out,
                            upw_error *err) {
    const array *batch = m->source->rows;
    uint32_t first = m->slots.at[slots[0]].source;
    bool is_run = true, inherits = false;
    for (size_t i = 0; i < count; i++) {
        is_run &= m->slots.at[slots[i]].source == first + i;
        inherits |= m->slots.at[slots[i]].inherits;
    }
    array *rows;
    TRY(array_new_struct(batch->child_count, count, &rows, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < batch->child_count; i++) {
        if (is_run && m->source->present[i] && !overlay_of(m, i))
            CHECK(array_slice(batch->children[i], first, count, &rows->children[i], err));
        else if (m->source->present[i] || inherits)
            CHECK(merge_insert_slot_values(m, i, slots, count, &rows->children[i], err));
    }
    rc = array_fill_nulls(&m->source->schema->root, rows, count, err);
done:
    return array_conclude(rows, rc, out);
}

static int compare_places(const void *left, const void *right) {
    const row_ref *a = left, *b = right;
    if (a->view != b->view) return a->view < b->view ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* `replaced` must be sorted. */
static bool gives_up_its_key(const void *context, row_ref row) {
    const merge_insert *m = context;
    return selected_has(&m->unmatched, row) ||
           (m->replaced.count &&
            bsearch(&row, m->replaced.at, m->replaced.count, sizeof row, compare_places));
}

/* Whether rows that are matched on other columns get their keys from the batch. */
static bool sets_keys(const merge_insert *m) {
    const catalog *c = m->out->snapshot->catalog;
    for (size_t i = 0; !m->matching.by_key && i < c->key_count; i++)
        if (m->source->present[c->key[i]]) return true;
    return false;
}

/* Lists the slots that have a new row. `*is_batch` says whether those rows are just the batch. */
static upw_status list_written(const merge_insert *m, index_list *out, bool *is_batch,
                               upw_error *err) {
    const array *batch = m->source->rows;
    bool lacks_columns = memchr(m->source->present, false, batch->child_count) != NULL;
    *is_batch = !m->overlays;
    for (uint32_t i = 0; i < m->slots.count; i++) {
        const slot *s = &m->slots.at[i];
        if (s->source == NO_ROW) continue;
        *is_batch &= s->source == out->count && !(s->inherits && lacks_columns);
        TRY(VEC_PUSH(*out, i, err));
    }
    *is_batch &= out->count == batch->length;
    return UPW_OK;
}

upw_status merge_insert_add_rows(merge_insert *m, upw_error *err) {
    const snapshot *s = m->out->snapshot;
    new_keys taken = {s, gives_up_its_key, m};
    bool checks_keys = sets_keys(m), is_batch;
    index_list written = {0};
    array *rows = NULL;
    upw_status rc;
    CHECK(list_written(m, &written, &is_batch, err));
    if (checks_keys && m->replaced.count)
        qsort(m->replaced.at, m->replaced.count, sizeof(row_ref), compare_places);
    size_t most = is_batch && !checks_keys ? written.count : FIRST_PIECE_ROWS;
    for (size_t first = 0; first < written.count;) {
        const uint32_t *slots = written.at + first;
        size_t count = MIN(most, written.count - first);
        CHECK(interrupt_check(err));
        rc = make_rows(m, slots, count, &rows, err);
        if (rc == UPW_LIMIT && count > 1) { /* Huge rows have followed small ones. */
            most = 1;
            continue;
        }
        CHECK(rc);
        if (embeddings_declared(&s->catalog->embeddings))
            CHECK(check_embeddings(m, slots, rows, err));
        if (checks_keys) CHECK(new_keys_check(&taken, rows, err));
        CHECK(write_set_add(m->out, rows, err));
        first += count;
        if (first < written.count) most = rows_of_next_piece(rows);
        array_unref(rows);
        rows = NULL;
    }
done:
    array_unref(rows);
    new_keys_free(&taken);
    mem_free(written.at);
    return rc;
}
