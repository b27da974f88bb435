#include "query/lookup.h"

#include "arrow/conform.h"
#include "arrow/utf8.h"
#include "arrow/value.h"
#include "base/interrupt.h"
#include "base/sort.h"
#include "query/plan.h"
#include "snapshot/draft.h"

enum { KEYS_AT_ONCE = 16384, PEEKED_KEYS = 256 };

upw_status column_choice_init(column_choice *choice, const catalog *c, const char *const *names,
                              size_t count, upw_error *err) {
    *choice = (column_choice){.schema = c->schema};
    if (count == 0) return UPW_OK;
    schema *chosen;
    TRY(require_list(names, count, "select", err));
    choice->schema = NULL;
    TRY(ALLOC(choice->positions, count, err));
    TRY(result_schema_new(c, &chosen, err));
    choice->schema = chosen;
    for (size_t i = 0; i < count; i++) {
        TRY(resolve_column(c, names[i], &choice->positions[i], err));
        TRY(result_schema_add(chosen, catalog_column(c, choice->positions[i]), NULL, err));
    }
    return UPW_OK;
}

void column_choice_free(column_choice *choice) {
    if (!choice->positions) return;
    schema_unref(choice->schema);
    mem_free(choice->positions);
}

/* ---- By key ---- */

static upw_status find_columns(const snapshot *s, array *const *columns, row_peek *peek,
                               found_row *out, upw_error *err) {
    keys k;
    k.marks = NULL;
    upw_status rc = keys_init(&k, (const array *const *)columns, s->catalog->key_count, err);
    if (rc == UPW_OK) rc = snapshot_find(s, &k, peek, out, err);
    keys_free(&k);
    return rc;
}

/* Makes the commonest keys into an array of one row without allocating. `room` holds the value or
 * the offsets. */
static bool key_in_place(const field *f, const upw_value *value, int32_t room[2], array *out) {
    *out = (array){.type = f->type, .width = field_width(f), .length = 1};
    refs_init(&out->refs);
    if (value->kind == UPW_INT) {
        int64_t integer = value->as.integer;
        memcpy(room, &integer, sizeof integer);
        out->values = room;
        return f->type == TYPE_INT64 || (f->type == TYPE_UINT64 && integer >= 0) ||
               (f->type == TYPE_INT32 && integer == (int32_t)integer);
    }
    if (value->kind != UPW_TEXT || f->type != TYPE_STRING) return false;
    slice text = value_bytes(value);
    if (!text.data || text.size > INT32_MAX || !utf8_is_valid(text)) return false;
    room[0] = 0;
    room[1] = (int32_t)text.size;
    out->offsets = room;
    out->values = text.data;
    return true;
}

static upw_status key_array(const field *f, const upw_value *value, array **out, upw_error *err) {
    builder b;
    TRY(builder_init(&b, f, err));
    upw_status rc = builder_conclude(&b, value_append(&b, value, err), out, err);
    if (rc == UPW_INVALID) error_prefix(err, "key column '%s'", f->name);
    return rc;
}

static upw_status find_converted(const snapshot *s, const upw_value *key, row_peek *peek,
                                 found_row *out, upw_error *err) {
    const catalog *c = s->catalog;
    upw_status rc;
    array *columns[UPW_MAX_KEY_COLUMNS] = {0};
    for (size_t i = 0; i < c->key_count; i++)
        CHECK(key_array(catalog_column(c, c->key[i]), &key[i], &columns[i], err));
    rc = find_columns(s, columns, peek, out, err);
done:
    for (size_t i = 0; i < c->key_count; i++) array_unref(columns[i]);
    return rc;
}

upw_status lookup_key(const snapshot *s, const upw_value *key, size_t count, row_peek *peek,
                      found_row *out, upw_error *err) {
    const catalog *c = s->catalog;
    TRY(catalog_require_key(c, err));
    if (count != c->key_count)
        return FAIL(err, UPW_INVALID, "the key has %zu column%s, but %zu value%s given",
                    c->key_count, c->key_count == 1 ? "" : "s", count,
                    count == 1 ? " was" : "s were");
    _Alignas(8) int32_t room[2];
    array single;
    if (count == 1 && key_in_place(catalog_column(c, c->key[0]), key, room, &single))
        return find_columns(s, (array *[]){&single}, peek, out, err);
    return find_converted(s, key, peek, out, err);
}

bool lookup_key_shard(const snapshot *s, const upw_value *key, size_t count, lance_uuid *out) {
    const catalog *c = s->catalog;
    if (!s->fully_loaded || !snapshot_can_route(s) || c->shard_key < 0 || count != c->key_count)
        return false;
    const field *f = catalog_column(c, (size_t)c->shard_column);
    _Alignas(8) int32_t room[2];
    array single, *converted = NULL;
    if (!key_in_place(f, &key[c->shard_key], room, &single) &&
        key_array(f, &key[c->shard_key], &converted, NULL) != UPW_OK)
        return false;
    const array *value = converted ? converted : &single;
    bool is_known = true;
    if (c->sharding.kind == SHARDING_BUCKET) {
        uint16_t bucket;
        sharding_buckets(value, c->sharding.buckets, &bucket);
        *out = snapshot_bucket_id(s, bucket);
    } else {
        is_known = shard_id_of_value(value, 0, out, NULL) == UPW_OK;
    }
    array_unref(converted);
    return is_known;
}

static upw_status cast_key_column(const field *root, const array *batch, const field *key,
                                  array **out, upw_error *err) {
    size_t at;
    if (field_resolve_child(root, key->name, &at, NULL) != UPW_OK)
        return FAIL(err, UPW_INVALID, "the keys lack the key column '%s'", key->name);
    return array_cast(&root->children[at], batch->children[at], key, out, err);
}

static upw_status find_some(const snapshot *s, array *const *columns, size_t start, size_t count,
                            row_peek *peek, found_row *out, upw_error *err) {
    upw_status rc;
    array *some[UPW_MAX_KEY_COLUMNS] = {0};
    if (start) TRY(interrupt_check(err));
    for (size_t i = 0; i < s->catalog->key_count; i++)
        CHECK(array_slice(columns[i], start, count, &some[i], err));
    rc = find_columns(s, some, peek, out, err);
done:
    for (size_t i = 0; i < s->catalog->key_count; i++) array_unref(some[i]);
    return rc;
}

/* From a remote store, a few rows are best fetched together with their keys. */
static bool choose_columns_to_peek(const snapshot *s, const key_batch *given, column_choice *out) {
    const upw_query *q = given->query;
    return given->rows->length <= PEEKED_KEYS && (q->select_count || !q->computed_count) &&
           snapshot_has_remote_files(s) &&
           column_choice_init(out, s->catalog, q->select, q->select_count, NULL) == UPW_OK;
}

upw_status lookup_keys(const snapshot *s, const key_batch *given, upw_key_state *states,
                       row_refs *out, upw_error *err) {
    const catalog *c = s->catalog;
    const array *batch = given->rows;
    column_choice choice = {0};
    row_peek room, *peek = choose_columns_to_peek(s, given, &choice) ? &room : NULL;
    if (peek) row_peek_init(peek, choice.positions, choice.schema->root.child_count);
    upw_status rc;
    array *columns[UPW_MAX_KEY_COLUMNS] = {0};
    found_row *found = NULL;
    CHECK(catalog_require_key(c, err));
    for (size_t i = 0; i < c->key_count; i++)
        CHECK(cast_key_column(given->root, batch, catalog_column(c, c->key[i]), &columns[i], err));
    CHECK(ALLOC(found, batch->length, err));
    CHECK(VEC_RESERVE(*out, batch->length, err));
    for (size_t at = 0; at < batch->length; at += KEYS_AT_ONCE)
        CHECK(find_some(s, columns, at, MIN(KEYS_AT_ONCE, batch->length - at), peek, found + at,
                        err));
    for (size_t i = 0; i < batch->length; i++) {
        if (states) states[i] = found[i].state;
        if (found[i].state == UPW_KEY_LIVE)
            out->at[out->count++] = (row_ref){.view = found[i].view, .row = found[i].row};
    }
done:
    mem_free(found);
    column_choice_free(&choice);
    for (size_t i = 0; i < c->key_count; i++) array_unref(columns[i]);
    return rc;
}

/* ---- By place in the base table ---- */

typedef struct request {
    uint64_t number;
    size_t index;
} request;

static int compare_requests(const void *a, const void *b) {
    uint64_t first = ((const request *)a)->number, second = ((const request *)b)->number;
    return (first > second) - (first < second);
}

/* Finds the rows of requests that are sorted by number, each into `refs[index]`. */
typedef void locator(const snapshot *s, const request *sorted, size_t count, row_ref *refs);

static upw_status locate(const snapshot *s, const uint64_t *numbers, size_t count, locator *find,
                         row_refs *out, upw_error *err) {
    request *sorted;
    TRY(VEC_RESERVE(*out, count, err));
    TRY(ALLOC(sorted, count, err));
    row_ref *refs = out->at + out->count;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = (request){numbers[i], i};
        refs[i] = (row_ref){.view = UINT32_MAX};
    }
    upw_status rc;
    CHECK(sort_interruptibly(sorted, count, sizeof *sorted, compare_requests, err));
    find(s, sorted, count, refs);
    for (size_t i = 0; i < count; i++)
        if (refs[i].view != UINT32_MAX) out->at[out->count++] = refs[i];
done:
    mem_free(sorted);
    return rc;
}

static void locate_row_ids(const snapshot *s, const request *sorted, size_t count, row_ref *refs) {
    uint32_t at = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t fragment_id = sorted[i].number >> 32;
        uint32_t row = (uint32_t)sorted[i].number;
        if (i == 0 || fragment_id != sorted[i - 1].number >> 32)
            for (at = 0; at < s->base_count && s->views.at[at].segment->number != fragment_id;)
                at++;
        if (at == s->base_count) continue;
        const view *v = &s->views.at[at];
        if (row < v->rows && !row_set_has(v->dead, row))
            refs[sorted[i].index] = (row_ref){.view = at, .row = row};
    }
}

/* Counts live rows through a view, a word at a time. */
typedef struct live_walk {
    size_t word;
    uint64_t before; /* Live rows in the earlier words. */
} live_walk;

/* The live row that has `rank` others before it. There must be one, and ranks must not fall. */
static uint32_t walk_to_rank(const view *v, live_walk *w, uint64_t rank) {
    if (!v->dead) return (uint32_t)rank;
    for (;; w->word++) {
        uint64_t live = ~row_set_word(v->dead, w->word),
                 count = (uint64_t)__builtin_popcountll(live);
        if (rank < w->before + count) {
            for (uint64_t skipped = w->before; skipped < rank; skipped++) live &= live - 1;
            return (uint32_t)(w->word * 64 + (size_t)__builtin_ctzll(live));
        }
        w->before += count;
    }
}

static void locate_offsets(const snapshot *s, const request *sorted, size_t count, row_ref *refs) {
    size_t i = 0;
    uint64_t first = 0;
    for (uint32_t at = 0; at < s->base_count; at++) {
        const view *v = &s->views.at[at];
        live_walk walk = {0};
        for (; i < count && sorted[i].number < first + view_live_rows(v); i++) {
            uint32_t rank = (uint32_t)(sorted[i].number - first);
            refs[sorted[i].index] =
                (row_ref){.view = at, .row = walk_to_rank(v, &walk, rank), .query = rank};
        }
        first += view_live_rows(v);
    }
}

upw_status lookup_row_ids(const snapshot *s, const uint64_t *ids, size_t count, row_refs *out,
                          upw_error *err) {
    return locate(s, ids, count, locate_row_ids, out, err);
}

upw_status lookup_offsets(const snapshot *s, const uint64_t *offsets, size_t count, row_refs *out,
                          upw_error *err) {
    return locate(s, offsets, count, locate_offsets, out, err);
}
