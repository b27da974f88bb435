#include "indexing/zones.h"

#include "indexing/indexed_column.h"

enum { SCANS_BEFORE_BUILDING = 3 };

/* A declared scalar index has the fingerprint 0. */
static index_def zones_def(size_t position) {
    return (index_def){.type = UPW_INDEX_SCALAR, .column = position, .fingerprint = 1};
}

upw_status zones_find(const view *v, size_t position, built_index **out, upw_error *err) {
    index_def def = zones_def(position);
    indexed_column x;
    TRY(indexed_open(v, &def, &x, err));
    *out = x.slot && indexed_is_covered(&x) ? index_slot_get(x.slot) : NULL;
    return UPW_OK;
}

static upw_status build(const indexed_column *x, upw_error *err) {
    upw_status rc;
    built_index *index;
    TRY(built_index_new(&scalar_index_kind, &index, err));
    index->rows = x->view->rows;
    CHECK(zone_map_build(x->values, &index->scalar_owner, err));
    CHECK(zone_map_open(slice_of(index->scalar_owner->data, index->scalar_owner->size),
                        x->values->field, index->rows, &index->zones, err));
    index_slot_publish(x->slot, index);
    index = NULL;
done:
    built_index_unref(index);
    return rc;
}

upw_status zones_note_scan(const view *v, size_t position, upw_error *err) {
    index_def def = zones_def(position);
    indexed_column x;
    TRY(indexed_open(v, &def, &x, err));
    if (!x.slot || !checked_try(&x.slot->extending)) return UPW_OK;
    bool due =
        !indexed_is_covered(&x) && ++x.slot->misses[v->segment->kind] >= SCANS_BEFORE_BUILDING;
    upw_status rc = due ? build(&x, err) : UPW_OK;
    checked_unlock(&x.slot->extending);
    return rc;
}
