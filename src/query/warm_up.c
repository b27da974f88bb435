#include "query/warm_up.h"

#include "indexing/builds.h"
#include "query/plan.h"

enum { MOST_KEYS = 4096 }; /* Looking for more twice takes longer than a round trip. */

upw_status warm_key(const void *key, const snapshot *s, upw_error *err) {
    const one_key *k = key;
    column_choice choice;
    upw_status rc = column_choice_init(&choice, s->catalog, k->select, k->select_count, err);
    if (rc == UPW_OK) {
        row_peek peek;
        row_peek_init(&peek, choice.positions, choice.schema->root.child_count);
        rc = lookup_key(s, k->values, k->count, &peek, &(found_row){0}, err);
    }
    column_choice_free(&choice);
    return rc;
}

upw_status warm_keys(const void *keys_given, const snapshot *s, upw_error *err) {
    const key_batch *k = keys_given;
    row_refs found = {0};
    upw_status rc = k->rows->length <= MOST_KEYS ? lookup_keys(s, k, NULL, &found, err) : UPW_OK;
    mem_free(found.at);
    return rc;
}

static bool names_column(const catalog *c, const char *name, size_t position) {
    size_t named;
    return resolve_column(c, name, &named, NULL) == UPW_OK && named == position;
}

static bool is_searched_by_vector(const catalog *c, const index_def *def,
                                  const upw_vector_search *o) {
    if (!o || def->type != UPW_INDEX_VECTOR || o->exact || o->target_recall == 1 ||
        (o->metric && o->metric != def->vector.metric))
        return false;
    return o->column ? names_column(c, o->column, def->column)
                     : (size_t)catalog_column(c, def->column)->size == o->dimension;
}

static bool is_searched_by_text(const catalog *c, const index_def *def, const upw_text_search *o) {
    if (!o || def->type != UPW_INDEX_TEXT) return false;
    bool is_named = !o->column_count;
    for (size_t i = 0; o->columns && i < o->column_count; i++)
        is_named |= names_column(c, o->columns[i], def->column);
    return is_named;
}

upw_status warm_search(const void *query, const snapshot *s, upw_error *err) {
    const upw_query *q = query;
    const catalog *c = s->catalog;
    for (const index_def *def = c->indexes.at; def < END_OF(c->indexes.at, c->indexes.count); def++)
        if (is_searched_by_vector(c, def, q->near) || is_searched_by_text(c, def, q->text))
            TRY(indexes_open_all(s, def, err));
    return UPW_OK;
}
