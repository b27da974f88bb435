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

/* Extending a graph copies it, so the new rows must also be a fair fraction of the old. */
static uint32_t min_new_rows(uint32_t covered) {
    return MAX(512, covered / 16);
}

static uint64_t build_bytes(const index_def *def, const field *f, uint64_t rows, unsigned threads) {
    return vector_index_build_bytes(&def->vector, f, rows, threads);
}

static upw_status open_stored(const index_input *in, buffer *stored, size_t offset,
                              built_index **out, upw_error *err) {
    (void)in;
    built_index *index;
    TRY(built_index_new(&vector_index_kind, 0, &index, err));
    upw_status rc = vector_index_open(stored, offset, &index->vector, err);
    if (rc == UPW_OK) index->rows = vector_index_rows(index->vector);
    return built_index_conclude(index, rc, out);
}

static upw_status derive(const index_input *in, const index_source *sources, size_t count,
                         built_index **out, upw_error *err) {
    vector_input *inputs;
    TRY(NEW(inputs, count, err));
    for (size_t i = 0; i < count; i++)
        inputs[i] = (vector_input){.index = sources[i].index ? sources[i].index->vector : NULL,
                                   .rows = sources[i].rows,
                                   .dropped = sources[i].dropped};
    buffer *stored = NULL;
    upw_status rc =
        vector_index_build(&in->def->vector, in->values, inputs, count, in->control, &stored, err);
    if (rc == UPW_OK) rc = open_stored(in, stored, 0, out, err);
    buffer_unref(stored);
    mem_free(inputs);
    return rc;
}

static upw_status extend(const index_input *in, const built_index *old, uint32_t fixed_rows,
                         built_index **out, upw_error *err) {
    (void)fixed_rows;
    return derive(in, &(index_source){old, in->rows}, 1, out, err);
}

static slice stored_form(const built_index *index) {
    return vector_index_bytes(index->vector);
}

static upw_status check(const built_index *index, column *values, upw_error *err) {
    return vector_index_check(index->vector, values->rows == index->rows ? values : NULL, err);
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
    .min_new_rows = min_new_rows,
    .build_bytes = build_bytes,
    .extend = extend,
    .derive = derive,
    .stored_form = stored_form,
    .open = open_stored,
    .check = check,
    .release = release,
};
