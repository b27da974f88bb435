#include "support/bands.h"

#include <inttypes.h>

enum { FIXED_ROWS = BAND_ROWS - 1, SPARE_KEYS = 4, BAND_KEYS = FIXED_ROWS + SPARE_KEYS };

static bool key_is_live(int64_t id, int64_t version) {
    return id % BAND_KEYS < FIXED_ROWS || id % BAND_KEYS - FIXED_ROWS == version % SPARE_KEYS;
}

static upw_status append_row(upw_builder *b, int64_t id, int64_t version) {
    upw_value values[] = {upw_int(id), upw_int(id / BAND_KEYS), upw_int(version),
                          upw_text(version % 2 ? "row odd" : "row that is even")};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        TRY(upw_builder_append(upw_builder_child(b, i), values[i], &test_err));
    float vector[] = {(float)id, (float)(version % 100)};
    TRY(upw_builder_append_floats(upw_builder_child(b, COUNT_OF(values)), vector, 2, &test_err));
    return upw_builder_end(b, &test_err);
}

static upw_status make_rows(int64_t first, int64_t count, int64_t version, upw_batch **out) {
    upw_schema *columns;
    upw_builder *b = NULL;
    TRY(upw_schema_parse(BAND_COLUMNS, &columns, &test_err));
    upw_status rc = upw_builder_new(columns, &b, &test_err);
    for (int64_t id = first; id < first + count && rc == UPW_OK; id++)
        rc = append_row(b, id, version);
    if (rc == UPW_OK) rc = upw_builder_finish(b, out, &test_err);
    upw_builder_free(b);
    upw_schema_free(columns);
    return rc;
}

upw_status band_write_with(upw_table *t, int band, int64_t version, upw_write_options options,
                           upw_write_result *result) {
    bool deletes[BAND_KEYS];
    for (int i = 0; i < BAND_KEYS; i++) deletes[i] = !key_is_live(i, version);
    upw_batch *rows;
    TRY(make_rows(band * BAND_KEYS, BAND_KEYS, version, &rows));
    options.struct_size = sizeof options;
    upw_status rc = upw_apply(t, rows, deletes, &options, result, &test_err);
    upw_batch_free(rows);
    return rc;
}

upw_status band_write(upw_table *t, int band, int64_t version, upw_durability durability) {
    return band_write_with(t, band, version, (upw_write_options){.durability = durability}, NULL);
}

const upw_create_options *bands_options(bool sharded) {
    static const char *const key[] = {"id"};
    static const upw_setting small = {"max_memtable_batches", "8"};
    static const upw_write_spec specs[] = {
        {sizeof *specs, UPW_UNSHARDED, .defaults = &small, .default_count = 1},
        {sizeof *specs, UPW_SHARD_IDENTITY, "band", .defaults = &small, .default_count = 1}};
    static const upw_create_options options[] = {{sizeof *options, key, 1, &specs[0]},
                                                 {sizeof *options, key, 1, &specs[1]}};
    return &options[sharded];
}

const upw_create_options *bands_options_keyed_by_band(void) {
    static const char *const key[] = {"id", "band"};
    static upw_create_options options;
    options = *bands_options(true);
    options.key = key;
    options.key_count = COUNT_OF(key);
    return &options;
}

void bands_fill(upw_table *t) {
    const upw_index indexes[] = {{sizeof *indexes, UPW_INDEX_SCALAR, "version"},
                                 {sizeof *indexes, UPW_INDEX_TEXT, "body"},
                                 {sizeof *indexes, UPW_INDEX_VECTOR, "emb"}};
    for (size_t i = 0; i < COUNT_OF(indexes); i++) OK(upw_create_index(t, &indexes[i], &test_err));
    for (int band = 0; band < BANDS; band++) OK(band_write(t, band, 0, UPW_DURABILITY_OS));
}

void bands_create(const char *uri, bool sharded) {
    upw_schema *columns;
    upw_table *t;
    OK(upw_schema_parse(BAND_COLUMNS, &columns, &test_err));
    OK(upw_create(uri, columns, bands_options(sharded), NULL, &t, &test_err));
    bands_fill(t);
    OK(upw_close(t, &test_err));
    upw_schema_free(columns);
}

static upw_status look_up_all(upw_table *t, upw_batch **out) {
    upw_batch *keys;
    TRY(make_rows(0, BANDS * BAND_KEYS, 0, &keys));
    upw_status rc = upw_get_many(t, keys, NULL, out, NULL, &test_err);
    upw_batch_free(keys);
    return rc;
}

static upw_status fetch_all(upw_table *t, uint64_t way, upw_batch **out) {
    upw_vector_search near = {sizeof near, .vectors = (float[]){1, 1}, .dimension = 2};
    upw_text_search text = {sizeof text, "row"};
    upw_query query = {sizeof query, .limit = 1000, .batch_rows = 10};
    switch (way % BAND_READS) {
    case 0: return look_up_all(t, out);
    case 1: query.near = &near; break;
    case 2: query.text = &text; break;
    case 3: query.where = "version >= 0"; break;
    default: break;
    }
    upw_cursor *cursor;
    TRY(upw_run(t, &query, &cursor, &test_err));
    upw_status rc = upw_cursor_collect(cursor, out, &test_err);
    upw_cursor_free(cursor);
    return rc;
}

static upw_status check_rows(const upw_batch *rows, int64_t versions[BANDS]) {
    bool seen[BANDS * BAND_KEYS] = {0};
    for (int band = 0; band < BANDS; band++) versions[band] = -1;
    for (size_t i = 0; i < upw_batch_rows(rows); i++) {
        int64_t id = upw_array_value(upw_batch_column(rows, 0), i).as.integer;
        int64_t version = upw_array_value(upw_batch_column(rows, 2), i).as.integer;
        if (id < 0 || id >= BANDS * BAND_KEYS || seen[id])
            return FAIL(&test_err, UPW_CORRUPT, "key %" PRId64 " is there twice", id);
        int64_t *known = &versions[id / BAND_KEYS];
        if ((*known >= 0 && *known != version) || !key_is_live(id, version))
            return FAIL(&test_err, UPW_CORRUPT,
                        "key %" PRId64 " has version %" PRId64 ", and its band %" PRId64, id,
                        version, *known);
        seen[id] = true;
        *known = version;
    }
    if (upw_batch_rows(rows) == BANDS * BAND_ROWS) return UPW_OK;
    return FAIL(&test_err, UPW_CORRUPT, "there are %zu rows, not %d", upw_batch_rows(rows),
                BANDS * BAND_ROWS);
}

upw_status bands_read(upw_table *t, uint64_t way, int64_t versions[BANDS]) {
    upw_batch *rows;
    TRY(fetch_all(t, way, &rows));
    upw_status rc = check_rows(rows, versions);
    upw_batch_free(rows);
    return rc;
}
