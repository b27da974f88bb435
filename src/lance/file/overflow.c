#include "lance/file/overflow.h"

enum { MIN_TURN_BYTES = 16 << 20 };

typedef struct overflowing {
    column base;
    column *inner;
    overflow_source source;
} overflowing;

typedef struct stand_in {
    refcount refs;
    const overflowing *owner;
    column *column;
} stand_in;

static void stand_in_unref(stand_in *s) {
    if (!s || !refs_drop(&s->refs)) return;
    column_free(s->column);
    mem_free(s);
}

/* With the lock held. Drops those of one column, or with NULL all. */
static void drop(stand_ins *shared, const overflowing *owner) {
    size_t kept = 0;
    for (size_t i = 0; i < shared->open.count; i++) {
        if (owner && shared->open.at[i]->owner != owner)
            shared->open.at[kept++] = shared->open.at[i];
        else
            stand_in_unref(shared->open.at[i]);
    }
    shared->open.count = kept;
}

static stand_in *find(const overflowing *c) {
    stand_ins *shared = c->source.shared;
    const store *st = c->source.store;
    stand_in *found = NULL;
    mutex_lock(&shared->lock);
    uint64_t fetched = st->traffic->bytes_read;
    if (fetched - shared->fetched_before > MAX(st->cache_bytes / 4, MIN_TURN_BYTES))
        drop(shared, NULL);
    if (!shared->open.count) shared->fetched_before = fetched;
    for (size_t i = 0; i < shared->open.count && !found; i++)
        if (shared->open.at[i]->owner == c) refs_add(&(found = shared->open.at[i])->refs);
    mutex_unlock(&shared->lock);
    return found;
}

static upw_status get_stand_in(const overflowing *c, stand_in **out, upw_error *err) {
    if ((*out = find(c))) return UPW_OK;
    stand_ins *shared = c->source.shared;
    stand_in *s;
    TRY(NEW(s, 1, err));
    refs_init(&s->refs);
    s->owner = c;
    upw_status rc = c->source.open(c->source.context, c->base.field, &s->column, err);
    mutex_lock(&shared->lock);
    if (rc == UPW_OK && (rc = VEC_PUSH(shared->open, s, err)) == UPW_OK) refs_add(&s->refs);
    mutex_unlock(&shared->lock);
    if (rc == UPW_OK)
        *out = s;
    else
        stand_in_unref(s);
    if (rc != UPW_NOT_FOUND) return rc;
    return FAIL(err, UPW_EXPIRED,
                "a file of %s was removed while it was being read; read the table again",
                c->source.store->uri);
}

static upw_status read_rows(column *self, size_t start, size_t most, array **out, upw_error *err) {
    const overflowing *c = (overflowing *)self;
    if (LIKELY(!store_is_full(c->source.store)))
        return column_read(c->inner, start, most, out, err);
    stand_in *s;
    TRY(get_stand_in(c, &s, err));
    upw_status rc = column_read(s->column, start, most, out, err);
    stand_in_unref(s);
    return rc;
}

static upw_status take_rows(column *self, const uint32_t *rows, size_t count, builder *to,
                            upw_error *err) {
    const overflowing *c = (overflowing *)self;
    if (LIKELY(!store_is_full(c->source.store))) return column_take(c->inner, rows, count, to, err);
    stand_in *s;
    TRY(get_stand_in(c, &s, err));
    upw_status rc = column_take(s->column, rows, count, to, err);
    stand_in_unref(s);
    return rc;
}

/* A stand-in's bytes would not last as long as the column. */
static upw_status peek_row(column *self, uint32_t row, slice *out, upw_error *err) {
    const overflowing *c = (overflowing *)self;
    *out = (slice){0};
    return LIKELY(!store_is_full(c->source.store)) ? column_peek(c->inner, row, out, err) : UPW_OK;
}

static void destroy(column *self) {
    overflowing *c = (overflowing *)self;
    mutex_lock(&c->source.shared->lock);
    drop(c->source.shared, c);
    mutex_unlock(&c->source.shared->lock);
    column_free(c->inner);
    mem_free(c);
}

static const column_ops overflowing_ops = {read_rows, take_rows, peek_row, destroy};

upw_status overflow_column(column *inner, overflow_source source, column **out, upw_error *err) {
    overflowing c = {{&overflowing_ops, inner->field, inner->rows}, inner, source};
    if ((*out = mem_dup(&c, sizeof c))) return UPW_OK;
    column_free(inner);
    return FAIL_MEMORY(err);
}

const column *overflow_unwrap(const column *c) {
    const overflowing *o = c->ops == &overflowing_ops ? (const overflowing *)c : NULL;
    return o && !store_is_full(o->source.store) ? o->inner : c;
}
