#include "follow/baseline.h"

#include <stdlib.h>

#include "arrow/extension.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "segment/key_index.h"
#include "snapshot/key_search.h"

/* A key's states are the rows that the base table may hold for it with no other tool's help: the
 * one that it held, and any fresh one that a compaction may put there while a still newer one
 * waits. */
enum { MAY_BE_ABSENT, WAS_PRESENT, FIRST_ROW_HASH };
enum { HEADER_WORDS = 4, GENERATION_WORDS = 8 };

typedef struct key_state {
    uint64_t key, state;
} key_state;

static const sidecar_name stored_name = {{BASELINE_PATH}, 1};

/* ---- Hashes ---- */

static uint64_t hash_cell(const array *a, size_t row, uint64_t seed) {
    if (array_is_null(a, row)) return hash_u64(seed + 1);
    switch (layout_of(a->type)) {
    case LAYOUT_BITS: return hash_u64(seed + 2 + bit_get(a->values, row));
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < a->child_count; i++) seed = hash_cell(a->children[i], row, seed);
        return hash_u64(seed + 2);
    case LAYOUT_LIST:
    case LAYOUT_FIXED_LIST:
        if (a->type == TYPE_FIXED_LIST && layout_of(a->children[0]->type) == LAYOUT_FIXED) {
            const array *items = a->children[0];
            if (!items->null_count ||
                bits_count(items->validity, row * a->width, a->width) == a->width)
                break;
        }
        for (size_t i = array_item_start(a, row); i < array_item_start(a, row + 1); i++)
            seed = hash_cell(a->children[0], i, seed);
        return hash_u64(seed + 2);
    default: break;
    }
    slice value = array_value(a, row);
    return hash_bytes(value.data, value.size, seed);
}

static uint64_t hash_key(const keys *k, size_t i) {
    uint64_t hash = 0;
    for (size_t c = 0; c < k->column_count; c++) hash = hash_cell(k->columns[c], i, hash);
    return hash;
}

typedef struct keys_hasher {
    uint64_t rows, hash;
} keys_hasher;

static upw_status hash_more_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    (void)err;
    keys_hasher *h = context;
    for (size_t i = 0; i < k->count && first_row + i < h->rows; i++)
        h->hash = hash_u64(h->hash + hash_key(k, i));
    return UPW_OK;
}

/* Of the keys of the view's first rows, in order. */
static upw_status hash_keys(const view *v, const catalog *c, uint64_t rows, uint64_t *out,
                            upw_error *err) {
    keys_hasher h = {rows};
    TRY(view_each_key(v, c, hash_more_keys, &h, err));
    *out = MAX(h.hash, 1);
    return UPW_OK;
}

/* JSON has the same name as text and as JSONB, but other bytes. */
static uint64_t hash_type(const field *f) {
    type_name name = field_type_name(f);
    return hash_bytes(name.text, strlen(name.text), !field_has_form(f, FORM_STORED));
}

/* Hashes the rows over `columns`, which are as a baseline has them and all in the catalog. */
static upw_status hash_rows(const view *v, const catalog *c, const uint64_t *columns,
                            size_t column_count, const uint32_t *rows, size_t count,
                            uint64_t *hashes, upw_error *err) {
    /* So that wide rows are not all in memory at once. */
    size_t step = (size_t)((UINT64_C(4) << 20) / view_row_bytes(v) + 1);
    memset(hashes, 0, count * sizeof *hashes);
    for (size_t n = 0; n < column_count; n++) {
        column *stored;
        TRY(view_column(v, (size_t)field_child_with_id(&c->schema->root, (int32_t)columns[2 * n]),
                        &stored, err));
        for (size_t first = 0; first < count; first += step) {
            array *values;
            TRY(column_gather(stored, rows + first, MIN(step, count - first), &values, err));
            for (size_t i = 0; i < values->length; i++)
                hashes[first + i] = hash_cell(values, i, hashes[first + i]);
            array_unref(values);
        }
    }
    for (size_t i = 0; i < count; i++) hashes[i] = MAX(hashes[i], FIRST_ROW_HASH);
    return UPW_OK;
}

static int compare_states(const void *left, const void *right) {
    const key_state *a = left, *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return (a->state > b->state) - (a->state < b->state);
}

/* ---- Making one ---- */

typedef struct maker {
    const catalog *catalog;
    const view *view;
    number_list words;
    VEC(key_state) states;
} maker;

static upw_status add_states(void *context, const keys *k, const uint32_t *rows, upw_error *err) {
    maker *m = context;
    const view *v = m->view;
    uint64_t *hashes;
    TRY(interrupt_check(err));
    TRY(VEC_RESERVE(m->states, 2 * k->count, err));
    TRY(ALLOC(hashes, k->count, err));
    upw_status rc = hash_rows(v, m->catalog, m->words.at + HEADER_WORDS,
                              catalog_column_count(m->catalog), rows, k->count, hashes, err);
    for (size_t i = 0; rc == UPW_OK && i < k->count; i++) {
        uint64_t key = hash_key(k, i);
        m->states.at[m->states.count++] =
            (key_state){key, row_set_has(v->tombstones, rows[i]) ? MAY_BE_ABSENT : hashes[i]};
        if (v->segment->kind == SEGMENT_BASE)
            m->states.at[m->states.count++] = (key_state){key, WAS_PRESENT};
    }
    mem_free(hashes);
    return rc;
}

/* The rows that later ones hide. A generation that is the last of its shard has no later one. */
static upw_status add_hidden_rows(maker *m, const view *v, upw_error *err) {
    row_set *hidden;
    m->view = v;
    TRY(row_set_difference(v->dead, v->deleted, v->rows, &hidden, err));
    upw_status rc = view_each_chosen_key(v, m->catalog, hidden, add_states, m, err);
    row_set_unref(hidden);
    return rc;
}

static upw_status add_words(maker *m, const void *words, size_t count, upw_error *err) {
    TRY(VEC_RESERVE(m->words, count, err));
    if (count) memcpy(m->words.at + m->words.count, words, count * sizeof(uint64_t));
    m->words.count += count;
    return UPW_OK;
}

static upw_status add_generation(maker *m, const shard_view *sv, const view *v, uint32_t rows,
                                 upw_error *err) {
    size_t word_count = row_set_count(v->deleted) ? bit_words(rows) : 0;
    uint64_t keys_hash = 0;
    if (word_count || v->segment->kind == SEGMENT_MEMTABLE)
        TRY(hash_keys(v, m->catalog, v->rows, &keys_hash, err));
    uint64_t numbers[] = {v->segment->number, rows, v->rows, sv->log.author, keys_hash, word_count};
    TRY(add_words(m, &sv->id, sizeof sv->id / sizeof(uint64_t), err));
    TRY(add_words(m, numbers, COUNT_OF(numbers), err));
    for (size_t w = 0; w < word_count; w++)
        TRY(VEC_PUSH(m->words, row_set_word(v->deleted, w), err));
    return UPW_OK;
}

static upw_status fill(maker *m, const snapshot *s, bool only_logged, upw_error *err) {
    const catalog *c = s->catalog;
    TRY(add_words(
        m, (uint64_t[]){c->version, catalog_column_count(c), s->views.count - s->base_count, 0},
        HEADER_WORDS, err));
    for (size_t i = 0; i < catalog_column_count(c); i++)
        TRY(add_words(
            m, (uint64_t[]){(uint64_t)catalog_column(c, i)->id, hash_type(catalog_column(c, i))}, 2,
            err));
    for (uint32_t at = 0; at < s->base_count; at++) TRY(add_hidden_rows(m, &s->views.at[at], err));
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        for (uint32_t at = sv->views.first; at < sv->views.end; at++) {
            const view *v = &s->views.at[at];
            bool last = at + 1 == sv->views.end;
            TRY(add_generation(
                m, sv, v, v->rows - (last && only_logged ? MIN(sv->unlogged_rows, v->rows) : 0),
                err));
            if (!last) TRY(add_hidden_rows(m, v, err));
        }
    }
    if (m->states.count) qsort(m->states.at, m->states.count, sizeof *m->states.at, compare_states);
    m->words.at[HEADER_WORDS - 1] = m->states.count;
    return add_words(m, m->states.at, 2 * m->states.count, err);
}

upw_status baseline_make(const snapshot *s, bool only_logged, baseline *out, upw_error *err) {
    maker m = {s->catalog};
    buffer *words = NULL;
    upw_status rc;
    *out = (baseline){0};
    CHECK(fill(&m, s, only_logged, err));
    CHECK(buffer_copy(slice_of(m.words.at, m.words.count * sizeof *m.words.at), &words, err));
    rc = baseline_parse(words, out, err);
done:
    buffer_unref(words);
    mem_free(m.words.at);
    mem_free(m.states.at);
    return rc;
}

/* ---- Storing and loading ---- */

/* Changes whenever a row is logged or another tool commits. */
static uint64_t fingerprint_of(const snapshot *s) {
    uint64_t sum = s->catalog->manifest->foreign_version;
    for (size_t at = s->base_count; at < s->views.count; at++)
        sum = hash_u64(sum + (s->views.at[at].segment->number << 32) + s->views.at[at].rows);
    return sum;
}

static upw_status store_baseline(resources *res, const snapshot *s, upw_error *err) {
    baseline b = {0};
    memory_budget *outer = budget_enter(res->memory.budget);
    upw_status rc = budget_leave(outer, baseline_make(s, false, &b, err), err);
    if (rc == UPW_OK) rc = sidecar_write(res->store, &stored_name, buffer_slice(b.words), 0, err);
    baseline_free(&b);
    return rc;
}

upw_status baseline_store_if_due(follower *f, bool leaving, upw_error *err) {
    if (!f->current->claimed_shards || is_scoped(f->res)) return UPW_OK;
    snapshot *s;
    /* It takes the place of any that another writer has left, so it must cover those rows too. */
    if (leaving && f->has_peers)
        TRY(follower_latest(f, &s, err));
    else
        s = current_get(f->current);
    const catalog *c = s->catalog;
    uint64_t now = fingerprint_of(s), foreign = c->manifest->foreign_version;
    bool paused = atomic_exchange(&f->baseline_seen, now) == now;
    bool due = c->key_count && s->fully_loaded && snapshot_has_fresh_views(s) &&
               now != f->baseline_stored &&
               (leaving || (foreign && (paused || foreign != f->baseline_foreign_version)));
    upw_status rc = due ? store_baseline(f->res, s, err) : UPW_OK;
    snapshot_unref(s);
    if (due && rc == UPW_OK) {
        f->baseline_stored = now;
        f->baseline_foreign_version = foreign;
    }
    return rc;
}

typedef struct word_reader {
    const uint64_t *next;
    size_t left;
} word_reader;

/* NULL if there are not so many. */
static const uint64_t *take_words(word_reader *r, uint64_t count, size_t each) {
    if (count > r->left / each) return NULL;
    r->left -= count * each;
    r->next += count * each;
    return r->next - count * each;
}

static upw_status parse(word_reader r, baseline *b, upw_error *err) {
    const uint64_t *header = take_words(&r, 1, HEADER_WORDS);
    if (!header || !(b->columns = take_words(&r, header[1], 2))) return UPW_CORRUPT;
    b->version = header[0];
    b->column_count = header[1];
    for (uint64_t i = 0; i < header[2]; i++) {
        const uint64_t *words = take_words(&r, 1, GENERATION_WORDS);
        if (!words) return UPW_CORRUPT;
        baseline_generation g = {.number = words[2],
                                 words[3],
                                 words[4],
                                 words[5],
                                 words[6],
                                 words[7],
                                 take_words(&r, words[7], 1)};
        if (!g.deleted || g.rows > g.known_rows || g.known_rows > UINT32_MAX ||
            (g.word_count && g.word_count != bit_words(g.rows)))
            return UPW_CORRUPT;
        memcpy(&g.shard, words, sizeof g.shard);
        TRY(VEC_PUSH(b->generations, g, err));
    }
    b->state_count = header[3];
    return (b->states = take_words(&r, header[3], 2)) ? UPW_OK : UPW_CORRUPT;
}

upw_status baseline_parse(buffer *words, baseline *out, upw_error *err) {
    *out = (baseline){buffer_ref(words)};
    upw_status rc = parse(
        (word_reader){(const uint64_t *)words->data, words->size / sizeof(uint64_t)}, out, err);
    if (rc != UPW_OK) baseline_free(out);
    return rc == UPW_CORRUPT ? FAIL(err, rc, "the baseline's counts do not fit its size") : rc;
}

upw_status baseline_load(store *st, baseline *out, upw_error *err) {
    *out = (baseline){0};
    blob *stored = NULL;
    buffer *words = NULL;
    upw_status rc;
    CHECK(sidecar_open(st, &stored_name, 0, &stored, err));
    CHECK(blob_need(stored, 0, stored->bytes.size, err));
    CHECK(buffer_copy(slice_of(stored->bytes.data + SIDECAR_HEADER_BYTES,
                               stored->bytes.size - SIDECAR_HEADER_BYTES),
                      &words, err));
    rc = baseline_parse(words, out, err);
done:
    buffer_unref(words);
    blob_unref(stored);
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

void baseline_free(baseline *b) {
    buffer_unref(b->words);
    mem_free(b->generations.at);
    *b = (baseline){0};
}

/* ---- Using one ---- */

const baseline_generation *baseline_find(const baseline *b, lance_uuid shard, uint64_t generation) {
    for (size_t i = 0; i < b->generations.count; i++) {
        const baseline_generation *g = &b->generations.at[i];
        if (g->number == generation && lance_uuid_equal(g->shard, shard)) return g;
    }
    return NULL;
}

upw_status baseline_match_rows(baseline *b, const shard_view *sv, const view *v, const catalog *c,
                               upw_error *err) {
    baseline_generation *g = (baseline_generation *)baseline_find(b, sv->id, v->segment->number);
    if (!g || !g->keys_hash) return UPW_OK;
    uint64_t hash = 0;
    if (g->known_rows <= v->rows) TRY(hash_keys(v, c, g->known_rows, &hash, err));
    /* Fewer rows cannot be compared, but they are the first ones if no other writer has come. */
    if (hash ? hash != g->keys_hash : sv->log.author != g->author) g->rows = g->word_count = 0;
    return UPW_OK;
}

bool baseline_knows_values(const baseline *b, const catalog *c) {
    for (size_t i = 0; i < b->column_count; i++) {
        ptrdiff_t at = b->columns[2 * i] <= INT32_MAX
                           ? field_child_with_id(&c->schema->root, (int32_t)b->columns[2 * i])
                           : -1;
        if (at < 0 || hash_type(catalog_column(c, (size_t)at)) != b->columns[2 * i + 1])
            return false;
    }
    return true;
}

static bool has_state(const baseline *b, uint64_t key, uint64_t state) {
    return bsearch(&(key_state){key, state}, b->states, b->state_count, sizeof(key_state),
                   compare_states) != NULL;
}

typedef struct comparison {
    const baseline *baseline;
    const snapshot *snapshot;
    const keys *keys;
    bool by_value, *present, *changed;
} comparison;

/* Whether the key has any state that is a row. */
static bool may_be_present(const baseline *b, uint64_t key) {
    const key_state *states = (const key_state *)b->states, first = {key, WAS_PRESENT};
    size_t low = 0;
    for (size_t high = b->state_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_states(&states[middle], &first) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < b->state_count && states[low].key == key;
}

static upw_status compare_row(void *context, key_row at, upw_error *err) {
    const comparison *c = context;
    const baseline *b = c->baseline;
    uint64_t key = hash_key(c->keys, at.key), hash;
    c->present[at.key] = true;
    c->changed[at.key] |= !may_be_present(b, key);
    if (c->changed[at.key] || !c->by_value) return UPW_OK;
    TRY(hash_rows(&c->snapshot->views.at[at.view], c->snapshot->catalog, b->columns,
                  b->column_count, &at.row, 1, &hash, err));
    c->changed[at.key] = !has_state(b, key, hash);
    return UPW_OK;
}

upw_status baseline_compare(const baseline *b, const snapshot *s, const keys *k, bool *changed,
                            upw_error *err) {
    comparison c = {b, s, k, baseline_knows_values(b, s->catalog), NULL, changed};
    key_search p = {s, k, NULL, k->count, compare_row, &c};
    upw_status rc;
    CHECK(NEW(c.present, k->count, err));
    CHECK(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++) {
        p.pending[i] = i;
        changed[i] = false;
    }
    CHECK(key_search_views(&p, (view_range){0, s->base_count}, err));
    for (size_t i = 0; i < k->count; i++) {
        uint64_t key = hash_key(k, i);
        changed[i] |=
            !c.present[i] && has_state(b, key, WAS_PRESENT) && !has_state(b, key, MAY_BE_ABSENT);
    }
done:
    mem_free(p.pending);
    mem_free(c.present);
    return rc;
}
