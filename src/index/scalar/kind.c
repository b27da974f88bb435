/* The scalar index's table of operations (index/kind.h).
 *
 * Its stored form is a u64 size, a zone map of that size, and then the sorted values. */
#include "index/kind.h"

static upw_status complete(index_def *def, const field *f, upw_error *err) {
    if (scalar_index_supports(f)) return UPW_OK;
    return index_refuse_column(def, f, "booleans, numbers, dates, times, strings or binary", err);
}

static upw_status open_stored(const index_input *in, buffer *stored, size_t offset,
                              built_index **out, upw_error *err) {
    slice payload = slice_of(stored->data + offset, stored->size - offset);
    if (payload.size < 8 || load_u64(payload.data) > payload.size - 8)
        return FAIL(err, UPW_CORRUPT, "a scalar index is cut short");
    slice zones = slice_of(payload.data + 8, load_u64(payload.data));
    slice sorted = slice_of(zones.data + zones.size, payload.size - 8 - zones.size);
    built_index *index;
    TRY(built_index_new(&scalar_index_kind, &index, err));
    index->rows = in->rows;
    index->scalar_owner = buffer_ref(stored);
    index->scalar_bytes = payload;
    upw_status rc = zone_map_open(zones, in->values->field, in->rows, &index->zones, err);
    if (rc == UPW_OK)
        rc = scalar_index_open(sorted, in->values->field, in->rows, &index->scalar, err);
    return built_index_conclude(index, rc, out);
}

static upw_status build(const index_input *in, built_index **out, upw_error *err) {
    upw_status rc;
    buffer *zones = NULL, *sorted = NULL, *stored = NULL;
    CHECK(zone_map_build(in->values, &zones, err));
    CHECK(scalar_index_build(in->values, in->control, &sorted, err));
    CHECK(buffer_new(8 + zones->size + sorted->size, &stored, err));
    store_u64(stored->data, zones->size);
    memcpy(stored->data + 8, zones->data, zones->size);
    memcpy(stored->data + 8 + zones->size, sorted->data, sorted->size);
    rc = open_stored(in, stored, 0, out, err);
done:
    buffer_unref(zones);
    buffer_unref(sorted);
    buffer_unref(stored);
    return rc;
}

static slice stored_form(const built_index *index) {
    return index->scalar_bytes;
}

static upw_status check(const built_index *index, const index_input *in, upw_error *err) {
    TRY(zone_map_check(&index->zones, in->values, err));
    return scalar_index_check(&index->scalar, in->values, err);
}

static void release(built_index *index) {
    buffer_unref(index->scalar_owner);
}

const index_kind scalar_index_kind = {
    .type = UPW_INDEX_SCALAR,
    .name = "scalar",
    .complete = complete,
    .build = build,
    .stored_form = stored_form,
    .open = open_stored,
    .check = check,
    .release = release,
};
