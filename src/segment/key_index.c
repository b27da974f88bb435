#include "segment/key_index.h"

#include "base/interrupt.h"
#include "base/parallel.h"

enum {
    HEADER_BYTES = 24,
    ROWS_PER_FILTER_WORD = 4,
    KEYS_AT_ONCE = 16384,
    NEAR_SLOTS = 8,
    RADIX_BITS = 11,
    RADIX = 1 << RADIX_BITS,
    /* On a remote store. */
    SMALL_FILTER_BYTES = 128 << 10,
    LOOKUP_BYTES = 32 << 10, /* What fetching one key's slots is worth, with its checksum. */
};

static upw_status visit_rows(column *const *stored, size_t key_count, const uint32_t *rows,
                             size_t count, chosen_key_visitor *visit, void *context,
                             upw_error *err) {
    array *columns[UPW_MAX_KEY_COLUMNS] = {0};
    keys k = {0};
    upw_status rc;
    for (size_t i = 0; i < key_count; i++)
        CHECK(column_gather(stored[i], rows, count, &columns[i], err));
    CHECK(keys_init(&k, (const array *const *)columns, key_count, err));
    rc = visit(context, &k, rows, err);
done:
    keys_free(&k);
    for (size_t i = 0; i < key_count; i++) array_unref(columns[i]);
    return rc;
}

upw_status view_each_chosen_key(const view *v, const catalog *c, const row_set *chosen,
                                chosen_key_visitor *visit, void *context, upw_error *err) {
    enum { ROWS_AT_ONCE = 1024 };
    if (!row_set_count(chosen)) return UPW_OK;
    column *stored[UPW_MAX_KEY_COLUMNS];
    TRY(view_key_columns(v, c, stored, err));
    uint32_t rows[ROWS_AT_ONCE];
    for (uint32_t row = 0; row < v->rows;) {
        size_t count = 0;
        for (; row < v->rows && count < ROWS_AT_ONCE; row++)
            if (row_set_has(chosen, row)) rows[count++] = row;
        if (count) TRY(visit_rows(stored, c->key_count, rows, count, visit, context, err));
    }
    return UPW_OK;
}

upw_status view_each_key(const view *v, const catalog *c, key_visitor *visit, void *context,
                         upw_error *err) {
    return view_each_key_from(v, c, 0, visit, context, err);
}

upw_status view_each_key_from(const view *v, const catalog *c, uint32_t first_row,
                              key_visitor *visit, void *context, upw_error *err) {
    column *stored[UPW_MAX_KEY_COLUMNS];
    TRY(view_key_columns(v, c, stored, err));
    upw_status rc = UPW_OK;
    for (size_t row = first_row; row < v->rows && rc == UPW_OK; row += KEYS_AT_ONCE) {
        array *columns[UPW_MAX_KEY_COLUMNS] = {0};
        keys k = {0};
        if (row > first_row) rc = interrupt_check(err);
        for (size_t i = 0; i < c->key_count && rc == UPW_OK; i++)
            rc =
                column_read_all(stored[i], row, MIN(KEYS_AT_ONCE, v->rows - row), &columns[i], err);
        if (rc == UPW_OK) rc = keys_init(&k, (const array *const *)columns, c->key_count, err);
        if (rc == UPW_OK) rc = visit(context, &k, (uint32_t)row, err);
        keys_free(&k);
        for (size_t i = 0; i < c->key_count; i++) array_unref(columns[i]);
    }
    return rc;
}

typedef struct {
    uint64_t *at;
    size_t count;
    uint64_t *filter;
    key_index shape;
} entries;

/* Fills from the back, so that a stable sort by tag leaves the slots in rising order. */
static upw_status collect(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    (void)err;
    entries *e = context;
    for (size_t i = 0; i < k->count; i++) {
        e->at[e->count - 1 - first_row - i] =
            (uint64_t)k->tags[i] << 32 | ~(first_row + (uint32_t)i);
        e->filter[key_index_word(&e->shape, k->tags[i])] |= k->marks[i];
    }
    return UPW_OK;
}

/* Three passes, so the result is in `spare`. */
static void sort_by_tag(uint64_t *from, uint64_t *spare, size_t count) {
    for (unsigned shift = 32; shift < 64; shift += RADIX_BITS) {
        uint32_t starts[RADIX + 1] = {0};
        for (size_t i = 0; i < count; i++) starts[(from[i] >> shift) % RADIX + 1]++;
        for (size_t digit = 1; digit < RADIX; digit++) starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++) spare[starts[(from[i] >> shift) % RADIX]++] = from[i];
        uint64_t *sorted = spare;
        spare = from;
        from = sorted;
    }
}

static upw_status lay_out(entries *e, const uint64_t *sorted, buffer **out, upw_error *err) {
    key_index *shape = &e->shape;
    for (size_t i = 0; i < e->count; i++)
        shape->count = MAX(shape->count, key_index_home(shape, (uint32_t)(sorted[i] >> 32))) + 1;
    TRY(buffer_new(HEADER_BYTES + (shape->filter_words + shape->count) * sizeof *sorted, out, err));
    uint64_t *next = (uint64_t *)(*out)->data;
    *next++ = shape->homes;
    *next++ = shape->count;
    *next++ = shape->filter_words;
    memcpy(next, e->filter, shape->filter_words * sizeof *next);
    uint64_t *slots = next += shape->filter_words;
    for (size_t i = 0; i < e->count; i++) {
        const uint64_t *home = slots + key_index_home(shape, (uint32_t)(sorted[i] >> 32));
        while (next < home) *next++ = sorted[i] >> 32 << 32;
        *next++ = sorted[i];
    }
    return UPW_OK;
}

static uint64_t filter_words_for(uint64_t rows) {
    return rows / ROWS_PER_FILTER_WORD + 1;
}

static upw_status build(const view *v, const catalog *c, buffer **out, upw_error *err) {
    entries e = {.count = v->rows};
    e.shape.homes = e.count + e.count / 2;
    e.shape.filter_words = filter_words_for(e.count);
    upw_status rc;
    CHECK(ALLOC(e.at, 2 * e.count, err));
    CHECK(NEW(e.filter, e.shape.filter_words, err));
    CHECK(view_each_key(v, c, collect, &e, err));
    sort_by_tag(e.at, e.at + e.count, e.count);
    rc = lay_out(&e, e.at + e.count, out, err);
done:
    mem_free(e.at);
    mem_free(e.filter);
    return rc;
}

/* Takes ownership of `stored`, whatever the outcome. */
static upw_status use(blob *stored, uint64_t start, key_index **out, upw_error *err) {
    key_index k = {.stored = stored, .filter_at = start + HEADER_BYTES};
    upw_status rc;
    CHECK(blob_need(stored, start, HEADER_BYTES, err));
    k.homes = load_u64(stored->bytes.data + start);
    k.count = load_u64(stored->bytes.data + start + 8);
    k.filter_words = load_u64(stored->bytes.data + start + 16);
    uint64_t words = (stored->bytes.size - k.filter_at) / sizeof(uint64_t);
    if (!k.filter_words || k.filter_words > MIN(words, UINT32_MAX) ||
        k.count != words - k.filter_words)
        CHECK(FAIL(err, UPW_CORRUPT, "a key index has the wrong size"));
    k.slots_at = k.filter_at + k.filter_words * sizeof(uint64_t);
    k.filter = (const uint64_t *)(stored->bytes.data + k.filter_at);
    k.slots = k.filter + k.filter_words;
    key_index_expect(&k, 1);
    CHECK(ALLOC(*out, 1, err));
    **out = k;
    return UPW_OK;
done:
    blob_unref(stored);
    return rc;
}

/* The name covers the file of each key column. False if there is no such file. */
static bool name_sidecar(const view *v, const catalog *c, sidecar_name *name) {
    const field *stored = view_schema(v)->root.children;
    name->identity = 0;
    for (size_t i = 0; i < c->key_count; i++)
        if (!segment_sidecar(v->segment, "key", &stored[c->key[i]], name->identity, name))
            return false;
    return true;
}

uint64_t key_index_identity(const view *v, const catalog *c) {
    sidecar_name name;
    return name_sidecar(v, c, &name) ? name.identity : 0;
}

/* What opening fetches and verifies. A local store has nothing to gain from more than the header.
 */
static size_t head_bytes(const segment *s) {
    size_t filter = filter_words_for(s->rows) * sizeof(uint64_t);
    return HEADER_BYTES + (store_is_remote(s->store) && filter <= SMALL_FILTER_BYTES ? filter : 0);
}

/* `*out` is NULL if the sidecar is missing or damaged. */
static upw_status load(const segment *s, const sidecar_name *name, key_index **out,
                       upw_error *err) {
    blob *stored;
    *out = NULL;
    upw_status rc = sidecar_open(s->store, name, head_bytes(s), &stored, err);
    if (rc == UPW_OK) rc = use(stored, SIDECAR_HEADER_BYTES, out, err);
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

static upw_status load_or_build(const view *v, const catalog *c, bool rebuild, key_index **out,
                                upw_error *err) {
    const segment *s = v->segment;
    sidecar_name name;
    bool named = name_sidecar(v, c, &name);
    *out = NULL;
    if (named && !rebuild) TRY(load(s, &name, out, err));
    if (*out) return UPW_OK;

    buffer *built;
    memory_budget *outer = budget_enter(s->budget);
    TRY(budget_leave(outer, build(v, c, &built, err), err));
    /* The mapped copy is better, as the system can page it out; but the built one will do. */
    bool mapped =
        named && s->may_write &&
        sidecar_write(s->store, &name, buffer_slice(built), head_bytes(s), NULL) == UPW_OK &&
        !rebuild && load(s, &name, out, NULL) == UPW_OK && *out;
    blob *in_memory = NULL;
    upw_status rc = mapped ? UPW_OK : blob_from_buffer(built, &in_memory, err);
    buffer_unref(built);
    return mapped || rc != UPW_OK ? rc : use(in_memory, 0, out, err);
}

upw_status key_index_of(const view *v, const catalog *c, const key_index *damaged,
                        const key_index **out, upw_error *err) {
    segment *s = v->segment;
    key_index *k = atomic_load_explicit(&s->key_index, memory_order_acquire);
    upw_status rc = UPW_OK;
    if (UNLIKELY(k == damaged)) {
        mutex_lock(&s->key_lock);
        key_index *old = k = atomic_load(&s->key_index);
        if (old == damaged && (rc = load_or_build(v, c, damaged != NULL, &k, err)) == UPW_OK) {
            k->damaged = old;
            atomic_store_explicit(&s->key_index, k, memory_order_release);
        }
        mutex_unlock(&s->key_lock);
    }
    *out = k;
    return rc;
}

typedef struct index_opening {
    const view *const *views;
    const catalog *catalog;
} index_opening;

static upw_status load_if_stored(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const index_opening *o = context;
    segment *s = o->views[index]->segment;
    sidecar_name name;
    if (!name_sidecar(o->views[index], o->catalog, &name)) return UPW_OK;
    key_index *k = NULL;
    mutex_lock(&s->key_lock);
    upw_status rc = atomic_load(&s->key_index) ? UPW_OK : load(s, &name, &k, err);
    if (k) atomic_store_explicit(&s->key_index, k, memory_order_release);
    mutex_unlock(&s->key_lock);
    return rc;
}

/* Building takes much memory, so the others are built one at a time. */
upw_status key_indexes_open(const view *const *views, size_t count, const catalog *c,
                            upw_error *err) {
    if (count > 1)
        TRY(parallel_for(store_concurrency(views[0]->segment->store), count, load_if_stored,
                         &(index_opening){views, c}, err));
    const key_index *k;
    for (size_t i = 0; i < count; i++) TRY(key_index_of(views[i], c, NULL, &k, err));
    return UPW_OK;
}

upw_status key_index_pass_on(const view *from, const view *to, const catalog *c, upw_error *err) {
    sidecar_name old_name, new_name;
    if (name_sidecar(from, c, &old_name) && name_sidecar(to, c, &new_name) &&
        store_copy(to->segment->store, old_name.path.text, new_name.path.text, 0, NULL) == UPW_OK)
        return UPW_OK;
    const key_index *built;
    return key_index_of(to, c, NULL, &built, err);
}

void key_index_free(key_index *k) {
    while (k) {
        key_index *older = k->damaged;
        blob_unref(k->stored);
        mem_free(k);
        k = older;
    }
}

static uint64_t filter_bytes(const key_index *k) {
    return k->filter_words * sizeof *k->filter;
}

void key_index_expect(const key_index *k, size_t lookups) {
    if (!atomic_load_explicit(&k->filter_checked, memory_order_relaxed) &&
        (k->stored->is_remote || lookups >= filter_bytes(k) / BLOB_BLOCK_BYTES) &&
        key_index_has(k, k->filter_at, filter_bytes(k)))
        atomic_store_explicit(&((key_index *)k)->filter_checked, true, memory_order_release);
}

upw_status key_index_want_filter(const key_index *k, size_t lookups, blob_ranges *list,
                                 upw_error *err) {
    if (k->filter_checked || !k->stored->is_remote || k->stored->fault != UPW_OK) return UPW_OK;
    uint64_t so_far = atomic_fetch_add(&((key_index *)k)->unfiltered_lookups, lookups) + lookups;
    if (so_far == 1 || so_far * LOOKUP_BYTES < filter_bytes(k)) return UPW_OK;
    return blob_ranges_add(list, k->stored, k->filter_at, filter_bytes(k), err);
}

blob_range key_index_near_slots(const key_index *k, uint32_t tag) {
    enum { SLOTS = 4 * NEAR_SLOTS };
    uint64_t home = MIN(key_index_home(k, tag), k->count);
    return (blob_range){k->stored, k->slots_at + home * sizeof *k->slots,
                        MIN(SLOTS, k->count - home) * sizeof *k->slots};
}

static upw_status need_slots(const key_index *k, uint64_t first, uint64_t count, upw_error *err) {
    return blob_need(k->stored, k->slots_at + first * sizeof(uint64_t), count * sizeof(uint64_t),
                     err);
}

upw_status key_index_need_slots(const key_index *k, upw_error *err) {
    return need_slots(k, 0, k->count, err);
}

/* The first slot from `low` on whose tag is at least `tag`, by bisection. */
static upw_status lower_bound(const key_index *k, uint64_t low, uint64_t tag, uint64_t *out,
                              upw_error *err) {
    for (uint64_t step = NEAR_SLOTS, high = k->count; low < high; step = MIN(step * 2, high)) {
        uint64_t middle = low + MIN(step, (high - low) / 2);
        TRY(need_slots(k, middle, 1, err));
        if (k->slots[middle] >> 32 < tag)
            low = middle + 1;
        else
            high = middle;
    }
    *out = low;
    return UPW_OK;
}

upw_status key_index_find(const key_index *k, uint32_t tag, const uint64_t **first, size_t *count,
                          upw_error *err) {
    uint64_t home = key_index_home(k, tag);
    home = MIN(home, k->count);
    uint64_t near = MIN(NEAR_SLOTS, k->count - home), start = home, end = home;
    TRY(need_slots(k, home, near, err));
    for (uint64_t i = home; i < home + near; i++) {
        start += k->slots[i] >> 32 < tag;
        end += k->slots[i] >> 32 <= tag;
    }
    if (UNLIKELY(end == home + near)) {
        TRY(lower_bound(k, start, tag, &start, err));
        TRY(lower_bound(k, start, (uint64_t)tag + 1, &end, err));
        TRY(need_slots(k, start, end - start, err));
    }
    *first = k->slots + start;
    *count = end - start;
    return UPW_OK;
}
