/* The vector index's table of operations (index/kind.h). */
#include <jansson.h>

#include "index/kind.h"

static upw_status complete(index_def *def, const field *f, upw_error *err) {
    TRY(vector_options_check(&def->vector, f, err));
    def->fingerprint = vector_options_fingerprint(&def->vector);
    return UPW_OK;
}

static bool encode_options(const index_def *def, json_t *object) {
    const vector_options *o = &def->vector;
    return json_object_update_new(
               object, json_pack("{ss si si}", "metric", vector_metric_name(o->metric), "m",
                                 (int)o->m, "ef_construction", (int)o->ef_construction)) == 0;
}

static bool decode_options(json_t *object, index_def *def) {
    vector_options *out = &def->vector;
    const char *metric;
    int m, ef_construction;
    if (json_unpack(object, "{ss si si}", "metric", &metric, "m", &m, "ef_construction",
                    &ef_construction))
        return false;
    *out = (vector_options){.m = (uint32_t)m, .ef_construction = (uint32_t)ef_construction};
    for (upw_metric each = UPW_METRIC_L2; each <= UPW_METRIC_HAMMING; each++)
        if (strcmp(metric, vector_metric_name(each)) == 0) out->metric = each;
    return out->metric != UPW_METRIC_DEFAULT;
}

/* It consumes `vector`, whatever the outcome. */
static upw_status index_of(vector_index *vector, built_index **out, upw_error *err) {
    upw_status rc = built_index_new(&vector_index_kind, out, err);
    if (rc != UPW_OK) {
        vector_index_unref(vector);
        return rc;
    }
    (*out)->vector = vector;
    (*out)->rows = vector_index_rows(vector);
    (*out)->is_outdated = vector_index_is_outdated(vector);
    return UPW_OK;
}

static upw_status open_stored(const index_input *in, blob *stored, size_t offset, built_index **out,
                              upw_error *err) {
    (void)in;
    vector_index *vector;
    TRY(vector_index_open_lazily(stored, offset, &vector, err));
    return index_of(vector, out, err);
}

static upw_status build(const index_input *in, built_index **out, upw_error *err) {
    buffer *stored;
    TRY(vector_index_build(&in->def->vector, in->values, in->first_row, in->rows, in->control,
                           &stored, err));
    vector_index *vector;
    upw_status rc = vector_index_open(stored, 0, &vector, err);
    buffer_unref(stored);
    return rc == UPW_OK ? index_of(vector, out, err) : rc;
}

static slice stored_form(const built_index *index) {
    return vector_index_bytes(index->vector);
}

static size_t head_bytes(const built_index *index) {
    return vector_index_head_bytes(index->vector);
}

static size_t expected_head_bytes(const index_input *in) {
    return vector_index_expected_head_bytes(&in->def->vector, in->values->field, in->rows);
}

static bool is_hot(const built_index *index) {
    return vector_index_is_hot(index->vector);
}

static upw_status check(const built_index *index, const index_input *in, upw_error *err) {
    return vector_index_check(index->vector, in->values, in->first_row, err);
}

static void release(built_index *index) {
    vector_index_unref(index->vector);
}

const index_kind vector_index_kind = {
    .type = UPW_INDEX_VECTOR,
    .name = "vector",
    .complete = complete,
    .encode_options = encode_options,
    .decode_options = decode_options,
    .build = build,
    .growth = 7, /* Each merge is a new build, and a part costs a search little. */
    .stored_form = stored_form,
    .head_bytes = head_bytes,
    .expected_head_bytes = expected_head_bytes,
    .open = open_stored,
    .is_hot = is_hot,
    .check = check,
    .release = release,
};
