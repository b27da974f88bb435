#include "indexing/indexed_column.h"

#include "base/interrupt.h"

enum { MAX_SKIPPED_LOOKS = 64 };

upw_status indexed_open(const view *v, const index_def *def, indexed_column *out, upw_error *err) {
    *out = (indexed_column){v, def, index_kind_of(def->type)};
    if (v->rows == 0) return UPW_OK;
    TRY(view_column(v, def->column, &out->values, err));
    int32_t field_id = value_path_field(&def->path, out->values->field)->id;
    return field_id == NO_FIELD_ID
               ? UPW_OK
               : index_set_slot(v->segment->indexes, def, field_id, &out->slot, err);
}

static bool name_sidecar(const indexed_column *x, sidecar_name *out) {
    const field *covered = value_path_field(&x->def->path, x->values->field);
    return segment_sidecar(x->view->segment, x->kind->name, covered, x->def->fingerprint, out);
}

/* A sidecar that is missing or damaged is no failure: it is built again. */
static upw_status map_sidecar(const indexed_column *x, const sidecar_name *name, upw_error *err) {
    const segment *s = x->view->segment;
    upw_status rc;
    ASSERT(holds(&x->slot->extending));
    index_input in = indexed_input(x, NULL);
    blob *mapped = NULL;
    built_index *index = NULL;
    size_t head_bytes = x->kind->expected_head_bytes ? x->kind->expected_head_bytes(&in) : 0;
    CHECK(sidecar_open(s->store, name, head_bytes, &mapped, err));
    CHECK(x->kind->open(&in, mapped, SIDECAR_HEADER_BYTES, &index, err));
    if (index->rows != x->view->rows) goto done;
    index->stored = blob_ref(mapped);
    x->slot->misses[s->kind] = 0;
    x->slot->stored[s->kind] = true;
    index_slot_publish(x->slot, index);
    index = NULL;
done:
    built_index_unref(index);
    blob_unref(mapped);
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

/* Another process may store the sidecar at any time, so one miss cannot be final. */
static bool time_to_look(unsigned misses) {
    return (misses & (misses - 1)) == 0 || misses % MAX_SKIPPED_LOOKS == 0;
}

/* Another process that flushed a memtable has stored one index in place of our parts. */
static bool gains_from_sidecar(const indexed_column *x, bool insist) {
    return (!indexed_is_covered(x) || (insist && x->slot->part_count > 1)) &&
           !x->slot->has_damaged_sidecar;
}

upw_status indexed_load(const indexed_column *x, bool insist, upw_error *err) {
    if (indexed_is_memtable(x) || !gains_from_sidecar(x, insist)) return UPW_OK;
    index_slot *slot = x->slot;
    upw_status rc = UPW_OK;
    sidecar_name name;
    TRY(checked_lock_interruptibly(&slot->extending, err));
    unsigned *misses = &slot->misses[x->view->segment->kind];
    if (gains_from_sidecar(x, insist) && (insist || time_to_look(*misses)) &&
        name_sidecar(x, &name))
        rc = map_sidecar(x, &name, err);
    /* A failure is no miss, or the next searches would not look, and would scan the rows. */
    if (rc == UPW_OK && !insist && !indexed_is_covered(x)) ++*misses;
    if (rc == UPW_OK) slot->was_looked_for = true;
    checked_unlock(&slot->extending);
    return rc;
}

upw_status indexed_load_whole(const indexed_column *x, upw_error *err) {
    /* A sidecar that was replaced is opened again. */
    for (int tries = 0; tries < 2; tries++) {
        TRY(indexed_load(x, true, err));
        built_index *index = index_slot_get(x->slot);
        upw_status rc = built_index_load(index, err);
        built_index_unref(index);
        if (rc != UPW_CORRUPT && rc != UPW_EXPIRED) return rc;
        index_set_drop_lost(x->view->segment->indexes);
    }
    return UPW_OK;
}

bool indexed_was_looked_for(const indexed_column *x) {
    return indexed_is_memtable(x) || indexed_is_covered(x) || x->slot->was_looked_for;
}

bool indexed_lacks_sidecar(const indexed_column *x) {
    const segment *s = x->view->segment;
    return !indexed_is_memtable(x) && s->may_write && !x->slot->stored[s->kind];
}

static upw_status store_index(const indexed_column *x, const built_index *index, upw_error *err) {
    const segment *s = x->view->segment;
    sidecar_name name;
    bool has_name = name_sidecar(x, &name);
    if (has_name) {
        TRY(built_index_load(index, err));
        size_t head_bytes = x->kind->head_bytes ? x->kind->head_bytes(index) : 0;
        TRY(sidecar_write(s->store, &name, x->kind->stored_form(index), head_bytes, err));
        x->slot->has_damaged_sidecar = false;
    }
    x->slot->stored[s->kind] = true;
    if (!has_name) return UPW_OK;
    checked_lock(&x->slot->extending);
    upw_status rc = map_sidecar(x, &name, err);
    checked_unlock(&x->slot->extending);
    return rc;
}

upw_status indexed_store(const indexed_column *x, upw_error *err) {
    if (!indexed_lacks_sidecar(x)) return UPW_OK;
    built_index *index = index_slot_get(x->slot);
    bool whole = index && index->rows == x->view->rows && index->part_count == 1;
    upw_status rc = whole ? store_index(x, index, err) : UPW_OK;
    built_index_unref(index);
    return rc;
}
