/* Indexes. Every configuration of a kind builds Upwell's one index of that kind. */
#include "calls/calls.h"
#include "reply.h"

enum { MAX_ROWS_INDEXED_ON_REQUEST = 10000 };

static json_t *quoted(const char *name) {
    buffer text = {0};
    buffer_put_char(&text, '`');
    for (; *name; name++) buffer_repeat(&text, (char[]){*name, 0}, 1 + (*name == '`'));
    buffer_put_char(&text, '`');
    json_t *value = json_string(buffer_text(&text));
    buffer_free(&text);
    return value;
}

static upw_status find_index(request *r, const char *name, json_t **out, upw_error *err) {
    json_t *indexes;
    TRY(fetch_report(r, upw_list_indexes, &indexes, err));
    *out = NULL;
    for (size_t i = 0; i < json_array_size(indexes); i++)
        if (strcmp(text_at(json_array_get(indexes, i), "name"), name) == 0)
            *out = json_array_get(indexes, i);
    return UPW_OK;
}

upw_status call_create_index(request *r, upw_error *err) {
    upw_index *index;
    TRY(TAKE_OPTIONS(&r->options, upw_index, NULL, &index));
    TRY(upw_create_index(r->table, index, err));
    return reply_done(r, err);
}

upw_status call_drop_index(request *r, upw_error *err) {
    TRY(members_end(&r->options));
    TRY(upw_drop_index(r->table, r->names[1], err));
    return reply_done(r, err);
}

/* Clients know no plain HNSW, so a vector index goes by the nearest of their names. */
static json_t *describe_index(const json_t *index, const json_t *stats) {
    static const char *const types[] = {"IVF_HNSW_SQ", "FTS", "BTREE"};
    int type = word_index(span_of(text_at(index, "type")), "vector|text|scalar");
    const char *name = text_at(index, "name");
    const json_t *total = json_object_get(stats, "total");
    json_int_t indexed = integer_at(json_object_get(total, "indexed_rows"), name);
    const char *column = text_at(index, "column");
    /* Clients read a column as a path, which that of a nested field is already. */
    json_t *path = json_object_get(index, "nested") ? json_string(column) : quoted(column);
    return json_pack("{ss s[o] ss sO* sI sI}", "index_name", name, "columns", path, "index_type",
                     json_object_get(index, "items") ? "LABEL_LIST" : types[MAX(type, 0)],
                     "distance_type", json_object_get(index, "metric"), "num_indexed_rows", indexed,
                     "num_unindexed_rows", integer_at(total, "rows") - indexed);
}

upw_status call_list_indexes(request *r, upw_error *err) {
    json_t *indexes, *stats;
    TRY(request_choose_version(r, &r->options, err));
    TRY(fetch_report(r, upw_list_indexes, &indexes, err));
    TRY(fetch_report(r, upw_stats, &stats, err));
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(indexes); i++)
        json_array_append_new(list, describe_index(json_array_get(indexes, i), stats));
    return reply_json(r, json_pack("{so}", "indexes", list), err);
}

upw_status call_index_stats(request *r, upw_error *err) {
    json_t *stats, *index;
    TRY(request_choose_version(r, &r->options, err));
    TRY(find_index(r, r->names[1], &index, err));
    if (!index)
        return FAIL(err, UPW_NOT_FOUND, "there is no index named '%s'",
                    excerpt(span_of(r->names[1])).text);
    TRY(fetch_report(r, upw_stats, &stats, err));
    json_t *described = describe_index(index, stats);
    json_int_t left = integer_at(described, "num_unindexed_rows");
    if (left == 0 || left > MAX_ROWS_INDEXED_ON_REQUEST) return reply_json(r, described, err);
    /* A client's wait_for_index polls until no row is unindexed, but background indexing leaves a
     * memtable's last few rows. The wait would never end, so those are indexed now. */
    json_decref(described);
    TRY(upw_wait_for_indexes(r->table, err));
    TRY(fetch_report(r, upw_stats, &stats, err));
    return reply_json(r, describe_index(index, stats), err);
}
